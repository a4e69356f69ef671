// Rounding the weights of a product to FP8, under one scale.
//
// Every matrix here fits full packs, and a weight's rows are a multiple of their width.
#pragma once

#include <graft/kernels/cuda/fp8_rows.cuh>
#include <graft/kernels/cuda/weights.cuh>

namespace graft::gpu {

/// Raises *largest to the largest magnitude that a block's threads have. Those are ordered as their bits are.
__device__ inline void raise_to(float* largest, float mine) {
    const float most = block_reduce(mine, Larger{});
    if (threadIdx.x == 0) atomicMax(reinterpret_cast<int*>(largest), cast_bits<int>(most));
}

template <Readable M>
__global__ void bound_kernel(Walk walk, float* largest, M matrix) {
    const Strip strip = walk.mine();
    float mine = 0;
    for (Index row = strip.first; strip && row < strip.end; row += strip.step) {
        mine = fmaxf(mine, largest_in(matrix.template read<full_width>(row, strip.col)));
    }
    raise_to(largest, mine);
}

/// Raises *largest to at least every magnitude in the matrix.
template <Readable M>
void bound(Stream stream, float* largest, const M& matrix) {
    const Walk walk{matrix.rows, matrix.cols, true};
    launch(stream, {walk.blocks()}, bound_kernel<M>, walk, largest, matrix);
}

template <class S>
inline constexpr bool bounded_by_scales = std::same_as<S, Int8>;

template <FourBitCodes Codes, int Block, Scales Kept>
inline constexpr bool bounded_by_scales<FourBit<Codes, Block, Kept>> = true;

template <StoragePolicy S>
__global__ void bound_by_scales_kernel(float* largest, typename S::View view, Index groups) {
    raise_to(largest, thread_index() < groups ? magnitude(view.scale(thread_index())) : 0);
}

/// The codes of four bits and of Int8 stand for at most 1, so only their scales need be read.
template <StoragePolicy S>
requires bounded_by_scales<S>
void bound(Stream stream, float* largest, const Encoded<S>& matrix) {
    const Index groups = ceil_div(matrix.rows * matrix.cols, S::group(matrix.cols));
    launch(stream, Grid::of_threads(groups), bound_by_scales_kernel<S>, largest, matrix.view, groups);
}

/// A block takes a square of 16 × 16 threads, so that it writes whole cache lines either way.
inline constexpr int fp8_tile = 16 * full_width;

/// A thread holds eight packs, one below another, which it can write as rows or as columns. A warp is 4 threads high
/// and 8 wide, so that it reads and writes whole sectors of 32 bytes.
template <Readable M>
__global__ void __launch_bounds__(block_size)
    round_weights_kernel(View<fp8> out, M matrix, const float* largest, bool transposed) {
    const Index tiles_across = ceil_div(matrix.cols, fp8_tile);
    const int warp = static_cast<int>(threadIdx.x / warp_size);
    const Index row = blockIdx.x / tiles_across * fp8_tile + (warp / 2 * 4 + lane_index() / 8) * full_width;
    const Index col = blockIdx.x % tiles_across * fp8_tile + (warp % 2 * 8 + lane_index() % 8) * full_width;
    if (row >= matrix.rows || col >= matrix.cols) return;

    const float factor = 1 / fp8_scale(*largest);
    FullPack square[full_width];
#pragma unroll
    for (int i = 0; i < full_width; ++i) square[i] = matrix.template read<full_width>(row + i, col) * factor;
    fp8* const corner = transposed ? out[col] + row : out[row] + col;
#pragma unroll
    for (int i = 0; i < full_width; ++i) {
        store(corner + i * out.stride, FullPack::of([&](int j) { return transposed ? square[j][i] : square[i][j]; }));
    }
}

/// out = matrix / fp8_scale(*largest), or its transpose.
template <Readable M>
void round_weights(Stream stream, View<fp8> out, const M& matrix, const float* largest, bool transposed) {
    launch(stream, {ceil_div(matrix.rows, fp8_tile) * ceil_div(matrix.cols, fp8_tile)}, round_weights_kernel<M>, out,
           matrix, largest, transposed);
}

}  // namespace graft::gpu
