// A low-rank product at its full size, and the kernel that writes it as the term of a projection.
//
// A warp keeps 32 columns of the right factor in registers, and walks down the rows of the left one, which its block
// shares. The columns are ordered so that a thread's results are whole packs.
#pragma once

#include <graft/kernels/cuda/expansion.hpp>
#include <graft/kernels/cuda/shared_tile.cuh>

namespace graft::gpu {

/// The rows of the left factor that a block holds at once.
inline constexpr int expand_rows = 64;

/// Divides a matrix among about `blocks` blocks, each with a strip of rows in Expansion::cols columns.
struct ExpandGrid {
    Index strip;
    unsigned across, down;

    ExpandGrid(Index rows, Index cols, Index blocks)
        : strip(round_up(ceil_div(rows, std::max<Index>(blocks / ceil_div(cols, Expansion::cols), 1)), expand_rows)),
          across(static_cast<unsigned>(ceil_div(cols, Expansion::cols))),
          down(static_cast<unsigned>(ceil_div(rows, strip))) {}

    Index blocks() const { return Index{across} * down; }
    __device__ Index first_row() const { return blockIdx.x / across * strip; }
    __device__ unsigned place_across() const { return blockIdx.x % across; }
};

template <int Rank>
class FactorColumns {
public:
    using Left = SharedTile<expand_rows, Rank>;

    __device__ static int own_row() { return lane_index() / 4; }
    /// Counted from the block's first.
    __device__ static int own_col() { return static_cast<int>(threadIdx.x / warp_size * 32) + lane_index() % 4 * 8; }

    /// From a factor of [rank, width], or unless `rank_first` from one of [width, rank].
    __device__ __forceinline__ void load(View<const float> factor, bool rank_first, Index first_col) {
        const int rank = static_cast<int>(rank_first ? factor.rows : factor.cols);
        const Index width = rank_first ? factor.cols : factor.rows;
        const Index rank_stride = rank_first ? factor.stride : 1;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            const Index col = first_col + threadIdx.x / warp_size * 32 + own_row() / 2 * 8 + 2 * j + own_row() % 2;
            const float* const column = rank_first ? factor.data + col : factor[col];
            const auto at = [&](int k) { return k < rank && col < width ? column[k * rank_stride] : 0.F; };
#pragma unroll
            for (int i = 0; i < Rank / 8; ++i) {
                const int k = 8 * i + lane_index() % 4 * 2;
                pairs_[j][i] = round_pair(at(k), at(k + 1));
            }
        }
    }

    /// Of the 16 rows from `row` on, this thread's packs: in own_row(), and 8 below it.
    __device__ __forceinline__ void multiply(FullPack (&out)[2], const Left& left, int row) const {
        float sums[4][4]{};
#pragma unroll
        for (int k = 0; k < Rank; k += 16) {
            std::uint32_t a[4];
            left.template left<false>(a, row, k);
#pragma unroll
            for (int j = 0; j < 4; ++j) multiply_fragments(sums[j], a, pairs_[j][k / 8], pairs_[j][k / 8 + 1]);
        }
        out[0] = FullPack::of([&](int i) { return sums[i / 2][i % 2]; });
        out[1] = FullPack::of([&](int i) { return sums[i / 2][2 + i % 2]; });
    }

private:
    std::uint32_t pairs_[4][Rank / 8];
};

/// How many blocks a multiprocessor has registers for, by the ranks that each holds.
constexpr int expand_blocks_each(int ranks) { return ranks > 64 ? 1 : ranks > 16 ? 2 : 3; }

/// Up to `Terms` terms are summed. With one, a block's columns lie in whichever result they fall to.
template <int Rank, int Terms>
__global__ void __launch_bounds__(block_size, expand_blocks_each(Rank* Terms))
    expand_kernel(ExpandGrid grid, const __grid_constant__ Expansion job) {
    using Columns = FactorColumns<Rank>;
    __shared__ typename Columns::Left lefts[Terms];
    __shared__ std::uint64_t keys[Terms][expand_rows];

    int part = 0;
    Index first_col = Index{grid.place_across()} * Expansion::cols;
    while (first_col >= job.out[part].cols) first_col -= round_up(job.out[part++].cols, Expansion::cols);
    const View<bf16> out = job.out[part];
    const ThinTerm* const terms = job.terms + part;
    const auto for_terms = [&](auto body) {
#pragma unroll
        for (int t = 0; t < Terms; ++t) {
            if (t == 0 || t < job.count) body(t, terms[t]);
        }
    };

    HeldTile<bf16, expand_rows, Rank> held[Terms];
    std::uint64_t held_keys[Terms]{};
    const auto load = [&](Index first) {
        for_terms([&](int t, const ThinTerm& term) {
            held[t].load(from_corner(term.low, first, 0));
            if (term.dropout && threadIdx.x < smaller<Index>(expand_rows, out.rows - first)) {
                held_keys[t] = term.dropout.keys[first + threadIdx.x];
            }
        });
    };
    load(grid.first_row());
    Columns columns[Terms];
    for_terms([&](int t, const ThinTerm& term) { columns[t].load(term.factor, job.back, first_col); });

    const Index col = first_col + Columns::own_col();
    const Index end = smaller(grid.first_row() + grid.strip, out.rows);
    for (Index first = grid.first_row(); first < end; first += expand_rows) {
        __syncthreads();
        for_terms([&](int t, const ThinTerm&) {
            held[t].store(lefts[t]);
            if (threadIdx.x < expand_rows) keys[t][threadIdx.x] = held_keys[t];
        });
        __syncthreads();
        if (first + expand_rows < end) load(first + expand_rows);
#pragma unroll 1
        for (int tile = 0; tile < expand_rows; tile += 16) {
            FullPack sums[2]{};
            for_terms([&](int t, const ThinTerm& term) {
                FullPack packs[2];
                columns[t].multiply(packs, lefts[t], tile);
                const float scale = term.scale * term.dropout.mask.survivor<float>();
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    if (term.dropout) {
                        const std::uint64_t key = keys[t][tile + Columns::own_row() + 8 * half];
                        packs[half] = kept(packs[half], term.dropout.mask, key, col);
                    }
                    sums[half] = sums[half] + packs[half] * scale;
                }
            });
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const Index row = first + tile + Columns::own_row() + 8 * half;
                if (row >= end || col >= out.cols) continue;
                store(out[row] + col, job.accumulate ? sums[half] + gpu::load<full_width>(out[row] + col) : sums[half]);
            }
        }
    }
}

/// Every result fits full packs.
inline void expand(Stream stream, const Expansion& job) {
    Index rank = 0;
    Index cols = 0;
    for (int i = 0; i < job.count; ++i) {
        rank = std::max(rank, job.terms[i].low.cols);
        cols += round_up(job.out[i].cols, Expansion::cols);
    }
    with_padded_rank(rank, [&]<int Rank>() {
        const bool sums = job.back && job.count > 1;
        // A block reads its columns of each factor first, so there are no more blocks than run at once.
        const int blocks_each = expand_blocks_each(Rank * (sums ? max_thin_group : 1));
        const ExpandGrid grid{job.out[0].rows, cols, planned_multiprocessors * blocks_each};
        launch(stream, {grid.blocks()}, sums ? expand_kernel<Rank, max_thin_group> : expand_kernel<Rank, 1>, grid, job);
    });
}

}  // namespace graft::gpu
