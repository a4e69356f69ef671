// Offering a pass of attention to a provider.
#pragma once

#include <algorithm>
#include <cstdint>

#include <graft/backend/cuda_provider.hpp>
#include <graft/kernels/cuda/elementwise.cuh>

namespace graft::gpu {

template <std::same_as<RaggedLayout> Layout>
__global__ void ragged_layout_kernel(Layout layout, Sequences sequences, int qkv_stride, int out_stride, int heads,
                                     int key_gradient_stride) {
    const Index slot = thread_index();
    if (slot > layout.slots) return;
    const std::int32_t start = sequences.offsets[smaller(slot, sequences.count)];
    layout.lengths[slot] = sequences.offsets[smaller(slot + 1, sequences.count)] - start;
    layout.qkv_offsets[slot] = start * qkv_stride;
    layout.out_offsets[slot] = start * out_stride;
    layout.statistic_offsets[slot] = start * heads;
    layout.key_gradient_offsets[slot] = start * key_gradient_stride;
}

/// Whether the call keeps the promises of FusedAttention.
inline bool is_fusable(const FusedAttention& call, const Sequences& sequences) {
    const auto& [q, k, v] = call.qkv;
    const auto& [dq, dk, dv] = call.d_qkv;
    const auto alike = [&](auto... views) { return ((views.stride == q.stride && fits_packs(views)) && ...); };
    return suits_provider(call.shape, sequences, q.rows, std::max(q.stride, call.out.stride)) && alike(q, k, v) &&
           fits_packs(call.out) &&
           (!call.d_out || (alike(dq, dk, dv) && fits_packs(call.d_out) && call.d_out.stride == call.out.stride));
}

/// Gives the call its memory, and returns whether the provider ran it.
inline bool offer(AttentionProvider& provider, Runtime& memory, FusedAttention call, const Sequences& sequences) {
    if (!is_fusable(call, sequences)) return false;
    const Index rows = call.out.rows;
    Scratch scratch{memory};
    const ProviderRoom room{scratch, call.shape, sequences.count, rows, call.qkv.q.stride, !!call.d_out};
    const Qkv<bf16> wanted = call.d_qkv;
    call.layout = room.layout;
    call.workspace = room.workspace;
    if (room.key_gradients) {
        call.d_qkv = {wanted.q, room.key_gradients.row_range(0, rows), room.key_gradients.row_range(rows, rows)};
    }
    launch(call.stream, Grid::of_threads(call.layout.slots + 1), ragged_layout_kernel<RaggedLayout>, call.layout,
           sequences, static_cast<int>(call.qkv.q.stride), static_cast<int>(call.out.stride),
           static_cast<int>(call.shape.heads), static_cast<int>(call.key_gradient_stride()));
    if (!provider.run(call)) return false;
    if (room.key_gradients) {
        map(call.stream, kernels::Identity{}, wanted.k, call.d_qkv.k);
        map(call.stream, kernels::Identity{}, wanted.v, call.d_qkv.v);
    }
    return true;
}

}  // namespace graft::gpu
