// What decides the launches and workspace of the kernels for low-rank terms. It needs no part of CUDA.
#pragma once

#include <algorithm>
#include <span>

#include <graft/kernels/common/arguments.hpp>
#include <graft/kernels/cuda/sizes.hpp>

namespace graft::gpu {

using ThinSide = RankSide<bf16, float>;

/// Past this rank, arithmetic bounds a term's products, and cuBLASLt is better at that.
inline constexpr Index max_thin_rank = 64;
/// The layers that one launch serves, as q, k and v.
inline constexpr int max_thin_group = 3;

/// Sums must not depend on the GPU, so work is divided as for a large one.
inline constexpr Index planned_multiprocessors = 128;

/// How many blocks of a thin product a multiprocessor has registers for.
constexpr int thin_blocks_each(Index rank) { return rank > 32 ? 2 : 3; }

/// One product with a wide matrix: a side that has either `narrowed` or `gradient`. A block sums over a `span` of its
/// depth for a tile of its length.
struct ThinJob {
    static constexpr int tile = 128;
    static constexpr int step = 64;

    ThinSide side;
    Index span = 0;
    Index spans = 0;
    float* partials = nullptr;  // the whole result for each span

    GRAFT_HOST_DEVICE Index length() const { return side.gradient ? side.wide.cols : side.wide.rows; }
    GRAFT_HOST_DEVICE Index depth() const { return side.gradient ? side.wide.rows : side.wide.cols; }
    GRAFT_HOST_DEVICE Index rank() const { return side.gradient ? side.other.cols : side.narrowed.cols; }
    GRAFT_HOST_DEVICE Index results() const { return length() * rank(); }
    GRAFT_HOST_DEVICE Index tiles() const { return ceil_div(length(), tile); }
};

/// All the products of a group's sides, for one launch.
class ThinJobs {
public:
    /// With no mask to apply, cuBLASLt's products of higher ranks already run at the speed of the memory.
    static constexpr Index max_unmasked_rank = 32;

    static bool suit(std::span<const ThinSide> sides) {
        const auto suits = [&](const ThinSide& side) {
            // Layers that share a factor would add to its gradient at the same time.
            const auto same_gradient = [&](const ThinSide& other) { return other.gradient.data == side.gradient.data; };
            return side.wide.size() > 0 && fits_packs(side.wide) &&
                   std::max(side.narrowed.cols, side.other.cols) <=
                       (side.dropout ? max_thin_rank : max_unmasked_rank) &&
                   (!side.gradient || std::ranges::count_if(sides, same_gradient) == 1);
        };
        return std::ssize(sides) <= max_thin_group && std::ranges::all_of(sides, suits);
    }

    explicit ThinJobs(std::span<const ThinSide> sides) {
        for (const ThinSide& side : sides) {
            if (side.narrowed) add(side).gradient = {};
            if (side.gradient) add(side).narrowed = {};
        }
        Index tiles = 0;
        Index work = 0;
        for (const ThinJob& job : *this) {
            rank_ = std::max(rank_, job.rank());
            tiles += job.tiles();
            work += job.tiles() * job.depth();
        }
        // Each span costs a pass over the result, so they are long enough to fill a large GPU just once; but not so
        // long that what one job has read leaves the cache before its neighbour reads it.
        const Index blocks = planned_multiprocessors * thin_blocks_each(rank_);
        const Index shortest = round_up(std::max<Index>(4 * rank_, 2 * ThinJob::step), ThinJob::step);
        const Index longest = 8 * shortest;
        const Index span = std::clamp(round_up(ceil_div(work, blocks), ThinJob::step), shortest, longest);
        for (int i = 0; i < count_; ++i) jobs_[i] = {jobs_[i].side, span, ceil_div(jobs_[i].depth(), span)};
        // A bound, and not the exact count, so that fewer rows never take more.
        const Index most_blocks = tiles + std::min(work / shortest, std::max(blocks, work / longest));
        partial_floats_ = most_blocks * ThinJob::tile * rank_;
    }

    Index rank() const { return rank_; }
    Index partial_floats() const { return partial_floats_; }

    void give_partials(float* room) {
        for (int i = 0; i < count_; ++i) {
            jobs_[i].partials = room;
            room += jobs_[i].spans * jobs_[i].results();
        }
    }

    GRAFT_HOST_DEVICE int size() const { return count_; }
    GRAFT_HOST_DEVICE const ThinJob& operator[](int index) const { return jobs_[index]; }
    const ThinJob* begin() const { return jobs_; }
    const ThinJob* end() const { return jobs_ + count_; }

private:
    ThinSide& add(const ThinSide& side) { return jobs_[count_++].side = side; }

    ThinJob jobs_[2 * max_thin_group];
    int count_ = 0;
    Index rank_ = 0;
    Index partial_floats_ = 0;
};

}  // namespace graft::gpu
