// Rounding activations and gradients to FP8, with a scale for each row: in the kernel that writes them where a block
// can own whole rows, and otherwise in a pass of its own. Both round the same bf16 values, and so give the same bits.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include <graft/kernels/cuda/fp8_number.hpp>
#include <graft/kernels/cuda/reduce.cuh>

namespace graft::gpu {

__device__ inline float largest_in(const FullPack& pack) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < full_width; ++i) largest = fmaxf(largest, magnitude(pack[i]));
    return largest;
}

__device__ inline void store(fp8* to, const FullPack& pack) {
    std::uint64_t bytes = 0;
#pragma unroll
    for (int i = 0; i < full_width; i += 2) bytes |= std::uint64_t{round_pair_to_fp8(pack[i], pack[i + 1])} << 8 * i;
    *reinterpret_cast<std::uint64_t*>(to) = bytes;
}

/// A whole block rounds one row, which it may just have written. It reads it twice.
template <Value T>
__device__ void round_row(const RoundedRows& out, Index row, const T* values) {
    const Index cols = out.values.cols;
    __syncthreads();
    float mine = 0;
    for_row_packs<full_width>(cols, [&](Index col) { mine = fmaxf(mine, largest_in(load<full_width>(values + col))); });
    const float scale = fp8_scale(block_reduce(mine, Larger{}));
    if (threadIdx.x == 0) out.scales[row] = scale;
    const float factor = 1 / scale;
    for_row_packs<full_width>(
        cols, [&](Index col) { store(out.values[row] + col, load<full_width>(values + col) * factor); });
}

template <Value T>
__global__ void __launch_bounds__(max_row_threads) round_rows_kernel(RoundedRows out, View<const T> in) {
    round_row(out, blockIdx.x, in[blockIdx.x]);
}

/// Does nothing if `out` is empty.
template <Value T>
void round_rows(Stream stream, const RoundedRows& out, View<const T> in) {
    if (out) launch(stream, row_grid(in.rows, in.cols), round_rows_kernel<T>, out, in);
}

/// Takes a Walk's place in a kernel whose result is also to be rounded. A block has one row, which waits in shared
/// memory until its scale is known.
struct RoundingWalk {
    /// Every GPU with FP8 lets a block have this much.
    static constexpr int max_row_bytes = 96 << 10;

    Index walked_cols;
    RoundedRows rounded;

    /// As Walk::each. Between them, the strips must write every column of the row.
    template <Value T, class Body>
    __device__ void each(View<T> result, Body body) const {
        const Index row = blockIdx.x;
        T* const waiting = reinterpret_cast<T*>(shared_memory());
        const View<T> stand_in{waiting, result.rows, result.cols, 0};
        for_row_packs<full_width>(walked_cols, [&](Index col) { body(Strip{col, row, 1, row + 1}, stand_in); });
        round_row(rounded, row, waiting);
        for_row_packs<full_width>(result.cols,
                                  [&](Index col) { store(result[row] + col, load<full_width>(waiting + col)); });
    }
};

template <class C>
concept Cover = std::same_as<C, Walk> || std::same_as<C, RoundingWalk>;

/// As Walk::run, and fills the result's rounded copy if it has one. A kernel that sums columns keeps them in
/// registers as it goes down the rows, so none of its blocks sees a whole row.
template <Value T, class... Parameters>
void run_and_round(Stream stream, const Walk& walk, const RoundedView<T>& result, void (*packed)(Walk, Parameters...),
                   void (*single)(Walk, Parameters...), void (*rounding)(RoundingWalk, Parameters...),
                   std::type_identity_t<Parameters>... arguments) {
    const RoundedRows rounded = RoundedRows::of(result);
    const Index row_bytes = result.cols * Index{sizeof(T)};
    if (!rounded || walk.sums() || walk.width() == 1 || row_bytes > RoundingWalk::max_row_bytes) {
        walk.run(stream, packed, single, arguments...);
        return round_rows(stream, rounded, as_input(result));
    }
    const Index cols = walk.packs() * full_width;
    const int threads = std::min(row_grid(result.rows, cols).threads, block_size);
    launch(stream, {result.rows, threads, static_cast<int>(row_bytes), RoundingWalk::max_row_bytes}, rounding,
           {cols, rounded}, arguments...);
}

}  // namespace graft::gpu
