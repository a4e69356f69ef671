// Fused attention from another library, handed to Cuda at run time. This header needs no part of CUDA.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>

#include <graft/backend/cuda_scratch.hpp>
#include <graft/kernels/common/arguments.hpp>

struct CUstream_st;

namespace graft {

/// The examples of a batch as vendors want them, in the device's memory. Slots past the last example are empty.
struct RaggedLayout {
    Index slots;
    std::int32_t* lengths;
    // Where each slot starts, counted in elements, and where the last ends.
    std::int32_t* qkv_offsets;
    std::int32_t* out_offsets;
    std::int32_t* statistic_offsets;
    std::int32_t* key_gradient_offsets;
};

/// Attention without cache or dropout. All rows are 16-byte aligned. q, k, v and the gradient of q have one stride, and
/// the output and its gradient another.
struct FusedAttention {
    CUstream_st* stream;
    AttentionShape shape;
    Index longest;
    RaggedLayout layout;
    Qkv<const bf16> qkv;
    View<const bf16> out;     // written by the forward pass
    const float* log_totals;  // likewise; rows × heads
    View<const bf16> d_out;   // empty in the forward pass
    Qkv<bf16> d_qkv;
    std::span<std::byte> workspace{};

    Index key_gradient_stride() const { return shape.kv_heads < shape.heads ? shape.key_cols() : qkv.q.stride; }

    /// Providers plan for sizes rounded up like this, so that few plans serve all batches.
    static Index rounded(Index length) { return std::max<Index>(std::bit_ceil<std::uint64_t>(length), 128); }
};

class AttentionProvider {
public:
    virtual ~AttentionProvider() = default;

    /// Runs the forward or backward pass. If it has no kernel for this shape on this GPU that keeps within the call's
    /// workspace, it returns false, and graft's own runs.
    virtual bool run(const FusedAttention& call) = 0;
};

/// cuDNN's kernels. Link graft::cudnn, or compile cuda_cudnn.cpp.
std::shared_ptr<AttentionProvider> cudnn_attention();

namespace gpu {

/// Whether a pass of this size is offered to a provider. `stride` is the largest of its matrices'.
inline bool suits_provider(const AttentionShape& shape, const Sequences& sequences, Index rows, Index stride) {
    return sequences.past == 0 && sequences.dropout.keys == nullptr && rows > 0 && fits_packs(shape.head_dim) &&
           FusedAttention::rounded(rows) * stride <= std::numeric_limits<std::int32_t>::max();  // offsets are 32-bit
}

/// All the memory that a pass gets. It depends on sizes alone, whatever the provider then uses.
struct ProviderRoom {
    /// For the kernels' own tables.
    static constexpr Index spare_bytes = Index{8} << 20;

    ProviderRoom(Scratch& scratch, const AttentionShape& shape, Index examples, Index rows, Index stride,
                 bool backward) {
        // A plan takes about a second to build, so few numbers of slots are used.
        const auto slots = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(examples)));
        const auto table = [&] { return scratch.array<std::int32_t>(slots + 1); };
        layout = {slots, table(), table(), table(), table(), table()};

        // In f32, cuDNN keeps a number for each head and the gradient of q. Where heads share keys, it also keeps the
        // gradients of k and v for each head, gaps included: so those are written without gaps, and copied after.
        Index floats_a_row = backward ? shape.heads + stride : 0;
        if (backward && shape.kv_heads < shape.heads) {
            floats_a_row += 2 * shape.query_cols();
            key_gradients = scratch.matrix<bf16>(2 * rows, shape.key_cols());
        }
        const Index bytes = spare_bytes + FusedAttention::rounded(rows) * floats_a_row * Index{sizeof(float)};
        workspace = {scratch.array<std::byte>(bytes), static_cast<std::size_t>(bytes)};
    }

    RaggedLayout layout{};
    View<bf16> key_gradients;  // those of k above those of v; empty if they are written in place
    std::span<std::byte> workspace;
};

}  // namespace gpu
}  // namespace graft
