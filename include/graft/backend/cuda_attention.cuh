// Offering a pass of attention to a provider.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include <graft/backend/cuda_provider.hpp>
#include <graft/backend/cuda_scratch.cuh>

namespace graft::gpu {

template <std::same_as<RaggedLayout> Layout>
__global__ void ragged_layout_kernel(Layout layout, Sequences sequences, int qkv_stride, int out_stride, int heads) {
    const Index slot = thread_index();
    if (slot > layout.slots) return;
    const std::int32_t start = sequences.offsets[smaller(slot, sequences.count)];
    layout.lengths[slot] = sequences.offsets[smaller(slot + 1, sequences.count)] - start;
    layout.qkv_offsets[slot] = start * qkv_stride;
    layout.out_offsets[slot] = start * out_stride;
    layout.statistic_offsets[slot] = start * heads;
}

/// Whether the call keeps the promises of FusedAttention.
inline bool is_fusable(const FusedAttention& call, const Sequences& sequences) {
    const auto& [q, k, v] = call.qkv;
    const auto& [dq, dk, dv] = call.d_qkv;
    const auto alike = [&](auto... views) { return ((views.stride == q.stride && fits_packs(views)) && ...); };
    // Offsets are 32-bit, and cuDNN scales those of the keys by the number of heads that share them.
    const Index reach = q.rows * std::max(q.stride * (call.shape.heads / call.shape.kv_heads), call.out.stride);
    return sequences.past == 0 && sequences.dropout.keys == nullptr && q.rows > 0 &&
           reach <= std::numeric_limits<std::int32_t>::max() && alike(q, k, v) &&
           all_fit_packs(call.out, call.shape.head_dim) &&
           (!call.d_out || (alike(dq, dk, dv) && fits_packs(call.d_out) && call.d_out.stride == call.out.stride));
}

/// Fills in the call's layout, and returns whether the provider ran it.
inline bool offer(AttentionProvider& provider, Runtime& memory, FusedAttention call, const Sequences& sequences) {
    if (!is_fusable(call, sequences)) return false;
    // A plan takes about a second to build, so few numbers of slots are used.
    const auto slots = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(sequences.count)));
    Scratch scratch{memory};
    const auto table = [&] { return scratch.array<std::int32_t>(slots + 1); };
    call.layout = {slots, table(), table(), table(), table()};
    launch(call.stream, Grid::of_threads(slots + 1), ragged_layout_kernel<RaggedLayout>, call.layout, sequences,
           static_cast<int>(call.qkv.q.stride), static_cast<int>(call.out.stride), static_cast<int>(call.shape.heads));
    return provider.run(call, memory);
}

}  // namespace graft::gpu
