// Fused attention from another library, handed to Cuda at run time. This header needs no part of CUDA.
#pragma once

#include <cstdint>
#include <memory>

#include <graft/backend/runtime.hpp>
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
};

/// Attention without cache or dropout. All rows are 16-byte aligned. q, k, v and their gradients have one stride, and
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
};

class AttentionProvider {
public:
    virtual ~AttentionProvider() = default;

    /// Runs the forward or backward pass, with workspace from `memory`. If it has no kernel for this shape on this
    /// GPU it returns false, and graft's own runs.
    virtual bool run(const FusedAttention& call, Runtime& memory) = 0;
};

/// cuDNN's kernels. Link graft::cudnn, or compile cuda_cudnn.cpp.
std::shared_ptr<AttentionProvider> cudnn_attention();

}  // namespace graft
