// What a low-rank term adds to the squared norm of each row of W, which DoRA divides by. W is read once, in its
// storage, and the term is made in registers beside it.
#pragma once

#include <graft/kernels/cuda/expand.cuh>
#include <graft/kernels/cuda/weights.cuh>

namespace graft::gpu {

/// With Δ = scale · b · a, a row of `partials` gets Σ Δ ⊙ (2W + Δ) over one block's columns, for each of W's rows.
template <int Rank, Readable M>
__global__ void __launch_bounds__(block_size, 2)
    norm_growth_kernel(ExpandGrid grid, View<float> partials, M matrix, View<const float> a, View<const float> b,
                       float scale) {
    using Columns = FactorColumns<Rank>;
    constexpr int warps = block_size / warp_size;
    __shared__ typename Columns::Left left;
    __shared__ float of_warps[warps][expand_rows];

    const Index first_col = Index{grid.place_across()} * Expansion::cols;
    HeldTile<float, expand_rows, Rank> held;
    held.load(from_corner(b, grid.first_row(), 0));
    Columns columns;
    columns.load(a, true, first_col);

    // Beyond the edges Δ is zero, so any of the matrix may be read in their place, with no branch between the reads.
    const Index col = smaller(first_col + Columns::own_col(), matrix.cols - full_width);
    const Index end = smaller(grid.first_row() + grid.strip, matrix.rows);
    for (Index first = grid.first_row(); first < end; first += expand_rows) {
        held.store(left);
        __syncthreads();
        if (first + expand_rows < end) {
            held.load(from_corner(b, first + expand_rows, 0));
            // The weights are read in a few chains of dependent loads, which must not each wait for the memory.
            for (int i = 0; i < 2; ++i) {
                const Index row = first + expand_rows + threadIdx.x / 8 + 32 * i;
                const Index place = first_col + threadIdx.x % 8 * 32;
                if (row < end && place < matrix.cols) matrix.ahead(row, place);
            }
        }
        float sums[expand_rows / 8];
#pragma unroll
        for (int tile = 0; tile < expand_rows; tile += 16) {
            FullPack packs[2];
            columns.multiply(packs, left, tile);
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const Index row = smaller(first + tile + Columns::own_row() + 8 * half, matrix.rows - 1);
                const FullPack weights = matrix.template read<full_width>(row, col);
                sums[tile / 8 + half] = (packs[half] * (packs[half] * (scale / 2) + weights)).sum();
            }
        }
#pragma unroll
        for (int i = 0; i < expand_rows / 8; ++i) {
            const float sum = warp_reduce<4>(sums[i]);
            if (lane_index() % 4 == 0) of_warps[threadIdx.x / warp_size][8 * i + Columns::own_row()] = sum;
        }
        __syncthreads();
        if (threadIdx.x < smaller<Index>(expand_rows, end - first)) {
            float sum = 0;
            for (int warp = 0; warp < warps; ++warp) sum += of_warps[warp][threadIdx.x];
            partials[grid.place_across()][first + threadIdx.x] = 2 * scale * sum;
        }
    }
}

/// ‖W + scale · b · a‖² − ‖W‖² for each row, from one read of W in its storage, which fits full packs.
template <Readable M>
void norm_growth(Stream stream, const ColumnSums& out, const M& matrix, View<const float> a, View<const float> b,
                 float scale) {
    const ExpandGrid grid{matrix.rows, matrix.cols, 2 * planned_multiprocessors};
    const auto kernel = a.rows <= 16 ? norm_growth_kernel<16, M> : norm_growth_kernel<max_thin_rank, M>;
    launch(stream, {grid.blocks()}, kernel, grid, out.partials, matrix, a, b, scale);
    fold(stream, out);
}

}  // namespace graft::gpu
