// Sums in a fixed order: over a warp, a block, the columns of a matrix, and all of one. Nothing here is atomic.
#pragma once

#include <concepts>

#include <graft/kernels/common/arithmetic.hpp>
#include <graft/kernels/cuda/walk.cuh>

namespace graft::gpu {

inline constexpr unsigned all_lanes = 0xffffffffU;

struct Larger {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Combines the values of each run of `Run` lanes, and gives all of them the result.
template <int Run = warp_size, class T, class Combine = kernels::Plus>
__device__ T warp_reduce(T value, Combine combine = {}) {
#pragma unroll
    for (int distance = Run / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
    }
    return value;
}

/// The same over a block of whole warps. It is also a barrier.
template <std::floating_point T, class Combine = kernels::Plus>
__device__ T block_reduce(T value, Combine combine = {}) {
    __shared__ T of_warps[warp_size];
    value = warp_reduce(value, combine);
    if (lane_index() == 0) of_warps[threadIdx.x / warp_size] = value;
    __syncthreads();
    value = of_warps[0];
    for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) value = combine(value, of_warps[warp]);
    __syncthreads();
    return value;
}

/// Kernels declare this bound, or the compiler could give a thread more registers than such a block can have.
inline constexpr int max_row_threads = 512;

/// A block for each row, with about two packs a thread.
inline Grid row_grid(Index rows, Index cols) {
    return {rows, static_cast<int>(
                      std::clamp<Index>(round_up(cols / (2 * full_width), warp_size), warp_size, max_row_threads))};
}

/// Calls body(col) for this thread's packs of a row that its block shares. A thread always gets the same ones.
template <int W, class Body>
__device__ void for_row_packs(Index cols, Body body) {
    for (Index col = Index{threadIdx.x} * W; col < cols; col += Index{blockDim.x} * W) body(col);
}

/// The sums of a matrix's columns on their way to `totals`. Empty if they are not wanted.
struct ColumnSums {
    float* totals = nullptr;
    View<float> partials{};  // a row for each strip of a walk

    template <int W>
    __device__ void give(const Strip& strip, Index col, const Pack<W>& sums) const {
        if (totals != nullptr) store(partials[strip.first] + col, sums);
    }
};

template <int Warps>
__global__ void __launch_bounds__(Warps* warp_size) fold_kernel(ColumnSums sums) {
    __shared__ float of_warps[Warps][warp_size];
    const Index col = Index{blockIdx.x} * warp_size + lane_index();
    const int warp = threadIdx.x / warp_size;
    const bool inside = col < sums.partials.cols;
    float total = 0;
    for (Index row = warp; inside && row < sums.partials.rows; row += Warps) total += sums.partials[row][col];
    of_warps[warp][lane_index()] = total;
    __syncthreads();
    if (warp > 0 || !inside) return;
    for (int other = 1; other < Warps; ++other) total += of_warps[other][lane_index()];
    sums.totals[col] = total;
}

/// Adds up the strips' sums.
inline void fold(Stream stream, const ColumnSums& sums) {
    constexpr int warps = 16;
    if (sums.totals == nullptr) return;
    launch(stream, {ceil_div(sums.partials.cols, warp_size), warps * warp_size}, fold_kernel<warps>, sums);
}

template <int W, bool Squares, Value T>
__global__ void block_totals_kernel(Walk walk, double* totals, View<const T> values) {
    const Strip strip = walk.mine();
    double total = 0;
    for (Index row = strip.first; strip && row < strip.end; row += strip.step) {
        const Pack<W> pack = load<W>(values[row] + strip.col);
        total += (Squares ? pack * pack : pack).sum();
    }
    total = block_reduce(total);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

template <class Use>
__global__ void __launch_bounds__(max_row_threads) grand_total_kernel(const double* totals, Index count, Use use) {
    double total = 0;
    for (Index i = threadIdx.x; i < count; i += blockDim.x) total += totals[i];
    total = block_reduce(total);
    if (threadIdx.x == 0) use(total);
}

/// *to = total / divisor
struct StoreTotal {
    float* to;
    double divisor = 1;

    __device__ void operator()(double total) const { *to = static_cast<float>(total / divisor); }
};

/// Has one device thread call use(Σ values), or use(Σ values²). `room` has a double for each block of the walk.
template <bool Squares, Value T, class Use>
void total(Stream stream, View<const T> values, double* room, Use use) {
    const Walk walk{values.rows, values.cols, fits_packs(values)};
    walk.run(stream, block_totals_kernel<full_width, Squares, T>, block_totals_kernel<1, Squares, T>, room, values);
    launch(stream, {1, max_row_threads}, grand_total_kernel<Use>, room, walk.blocks(), use);
}

}  // namespace graft::gpu
