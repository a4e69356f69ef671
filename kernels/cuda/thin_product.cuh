// Products of a wide matrix with one as narrow as a rank: x·Aᵀ, dy·B and the gradients of A and B.
//
// Reading the wide matrix is all of their cost. So dropout is applied on the way, factors are rounded on the way, and
// the products of a group share a launch, in which neighbouring blocks find each other's reads in the cache.
#pragma once

#include <graft/kernels/cuda/shared_tile.cuh>
#include <graft/kernels/cuda/thin_sizes.hpp>

namespace graft::gpu {

enum class ThinForm { times_a, times_b, gradient };

/// One block's sums, for a tile of the length over a span of the depth. Each warp has 16 of the tile's lines.
template <int Rank, ThinForm Form>
class ThinBlock {
    static constexpr bool transposed = Form == ThinForm::gradient;
    static constexpr bool rank_first = Form == ThinForm::times_a;
    static constexpr int tile = ThinJob::tile, step = ThinJob::step, stages = 3;

    using Narrow = std::conditional_t<transposed, bf16, float>;
    using WideTile = SharedTile<transposed ? step : tile, transposed ? tile : step>;
    using Held = HeldTile<Narrow, rank_first ? Rank : step, rank_first ? step : Rank>;

public:
    struct Shared {
        WideTile wide[stages];
        typename Held::Tile narrow[2];
    };

    // Blocks go down the wide matrix's rows first, whichever way they sum.
    __device__ ThinBlock(const ThinJob& job, unsigned block)
        : job_(job),
          line_(Index{transposed ? block / count(job.spans) : block % count(job.tiles())} * tile),
          span_(transposed ? block % count(job.spans) : block / count(job.tiles())) {}

    __device__ __forceinline__ void run() {
        Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
        const Index first = span_ * job_.span;
        const int steps = static_cast<int>(ceil_div(smaller(job_.span, job_.depth() - first), step));
        const auto fetch = [&](int i) {
            if (i < steps) shared.wide[i % stages].fetch(wide_at(first + i * step));
            commit_copies();
        };
        for (int i = 0; i + 1 < stages; ++i) fetch(i);
        Held held;
        held.load(narrow_at(first));
#pragma unroll 1
        for (int i = 0; i < steps; ++i) {
            if (job_.side.dropout) {
                await_and_drop(shared.wide[i % stages], first + i * step);
            } else {
                await_copies<stages - 2>();
            }
            held.store(shared.narrow[i % 2]);
            __syncthreads();
            fetch(i + stages - 1);
            if (i + 1 < steps) held.load(narrow_at(first + (i + 1) * step));
            add(shared.wide[i % stages], shared.narrow[i % 2]);
        }
        write();
    }

private:
    __device__ static unsigned count(Index value) { return static_cast<unsigned>(value); }
    __device__ static int own_line() { return static_cast<int>(threadIdx.x / warp_size * 16); }

    __device__ Corner<bf16> wide_at(Index depth) const {
        return transposed ? from_corner(job_.side.wide, depth, line_) : from_corner(job_.side.wide, line_, depth);
    }

    __device__ Corner<Narrow> narrow_at(Index depth) const {
        if constexpr (transposed) {
            return from_corner(job_.side.other, depth, 0);
        } else {
            return rank_first ? from_corner(job_.side.factor, 0, depth) : from_corner(job_.side.factor, depth, 0);
        }
    }

    /// Each thread masks the packs that it fetched itself, which needs no barrier. The fold scales what survives.
    __device__ __forceinline__ void await_and_drop(WideTile& wide, Index depth) const {
        const RowDropout& dropout = job_.side.dropout;
        std::uint64_t keys[WideTile::packs_each];
        WideTile::for_own_packs([&](int i, int row, int) {
            keys[i] = dropout.keys[smaller((transposed ? depth : line_) + row, job_.side.wide.rows - 1)];
        });
        await_copies<stages - 2>();
        WideTile::for_own_packs([&](int i, int row, int col) {
            const auto first = static_cast<std::uint32_t>(transposed ? line_ : depth) + col;
            const auto masked = [&](std::uint32_t pair, int j) {
                if (!dropout.mask.keeps(keys[i], first + j)) pair &= 0xffff0000U;
                if (!dropout.mask.keeps(keys[i], first + j + 1)) pair &= 0xffffU;
                return pair;
            };
            const uint4 all = wide.pack(row, col);
            wide.pack(row, col) = {masked(all.x, 0), masked(all.y, 2), masked(all.z, 4), masked(all.w, 6)};
        });
    }

    __device__ __forceinline__ void add(const WideTile& wide, const typename Held::Tile& narrow) {
#pragma unroll
        for (int k = 0; k < step; k += 16) {
            std::uint32_t a[4];
            wide.template left<transposed>(a, transposed ? k : own_line(), transposed ? own_line() : k);
#pragma unroll
            for (int n = 0; n < Rank; n += 16) {
                std::uint32_t b[4];
                narrow.template right<rank_first>(b, rank_first ? n : k, rank_first ? k : n);
                multiply_fragments(sums_[n / 8], a, b[0], b[1]);
                multiply_fragments(sums_[n / 8 + 1], a, b[2], b[3]);
            }
        }
    }

    /// Laid out as the result is.
    __device__ __forceinline__ void write() const {
        const Index length = job_.length();
        const int rank = static_cast<int>(job_.rank());
        const bool by_rank = transposed && job_.side.is_input;
        const Index line_stride = by_rank ? 1 : rank;
        const Index rank_stride = by_rank ? length : 1;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const Index line = line_ + own_line() + lane_index() / 4 + 8 * half;
            float* const out = job_.partials + span_ * length * rank + line * line_stride;
#pragma unroll
            for (int i = 0; i < Rank / 4; ++i) {
                const int n = i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
                if (line < length && n < rank) out[n * rank_stride] = sums_[i / 2][2 * half + i % 2];
            }
        }
    }

    const ThinJob& job_;
    Index line_, span_;
    float sums_[Rank / 8][4]{};
};

/// Jobs take turns with the blocks, and those with fewer to do leave theirs idle.
template <int Rank>
__global__ void __launch_bounds__(block_size, thin_blocks_each(Rank))
    thin_product_kernel(const __grid_constant__ ThinJobs jobs) {
    const ThinJob& job = jobs[blockIdx.x % jobs.size()];
    const unsigned block = blockIdx.x / jobs.size();
    if (block >= job.tiles() * job.spans) return;
    if (job.side.gradient) {
        ThinBlock<Rank, ThinForm::gradient>{job, block}.run();
    } else if (job.side.is_input) {
        ThinBlock<Rank, ThinForm::times_a>{job, block}.run();
    } else {
        ThinBlock<Rank, ThinForm::times_b>{job, block}.run();
    }
}

template <std::same_as<ThinJobs> Jobs>
__global__ void thin_fold_kernel(const __grid_constant__ Jobs jobs) {
    const ThinJob& job = jobs[blockIdx.x % jobs.size()];
    const Index results = job.results();
    const Index index = Index{blockIdx.x / jobs.size()} * block_size + threadIdx.x;
    if (index >= results) return;
    const int spans = static_cast<int>(job.spans);
    float sum = 0;
#pragma unroll 8
    for (int span = 0; span < spans; ++span) sum += job.partials[span * results + index];

    const ThinSide& side = job.side;
    sum *= static_cast<float>(side.scale) * side.dropout.mask.survivor<float>();
    if (side.gradient) {
        side.gradient[index / side.gradient.cols][index % side.gradient.cols] += sum;
    } else {
        side.narrowed[index / side.narrowed.cols][index % side.narrowed.cols] = static_cast<bf16>(sum);
    }
}

inline void thin_products(Stream stream, const ThinJobs& jobs) {
    Index blocks = 0;
    Index results = 0;
    for (const ThinJob& job : jobs) {
        blocks = std::max(blocks, job.tiles() * job.spans);
        results = std::max(results, job.results());
    }
    with_padded_rank(jobs.rank(), [&]<int Rank>() {
        constexpr int shared = std::max(sizeof(typename ThinBlock<Rank, ThinForm::times_a>::Shared),
                                        sizeof(typename ThinBlock<Rank, ThinForm::times_b>::Shared));
        static_assert(shared >= sizeof(typename ThinBlock<Rank, ThinForm::gradient>::Shared));
        launch(stream, {blocks * jobs.size(), block_size, shared}, thin_product_kernel<Rank>, jobs);
    });
    launch(stream, {ceil_div(results, block_size) * jobs.size()}, thin_fold_kernel<ThinJobs>, jobs);
}

}  // namespace graft::gpu
