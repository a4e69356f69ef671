// What decides the kernels' launches and workspace. It needs no part of CUDA, so that a Dry backend can read it.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include <graft/core/numbers.hpp>
#include <graft/core/view.hpp>

// Not graft::cuda, which `using namespace graft` would confuse with the toolkit's own namespace.
namespace graft::gpu {

/// What a GPU tensor of numbers holds.
template <class T>
concept Value = std::same_as<const T, const float> || std::same_as<const T, const bf16>;

inline constexpr int warp_size = 32;
inline constexpr int block_size = 256;
inline constexpr int full_width = 8;

template <Value T>
View<const T> as_input(View<T> view) {
    return {view.data, view.rows, view.cols, view.stride};
}

// Whether full packs can be used. Anything absent allows them.

inline bool fits_packs(Index count) { return count % full_width == 0; }
inline bool fits_packs(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer) % 16 == 0; }

template <Value T>
bool fits_packs(View<T> view) {
    return fits_packs(view.data) && fits_packs(view.cols) && view.stride * sizeof(T) % 16 == 0;
}

/// How a Walk divides a matrix among threads.
class Strips {
public:
    /// Each strip leaves a row of partial sums, so a kernel that sums columns takes fewer.
    static constexpr Index max_summing = 256;

    Strips(Index rows, Index cols, bool packed, bool sums = false)
        : rows_(rows), width_(packed ? full_width : 1), packs_(cols / width_), sums_(sums) {
        const Index threads = Index{1} << (sums ? 17 : 19);  // enough to fill the largest GPUs
        strips_ = std::min(rows, ceil_div(threads, std::max<Index>(packs_, 1)));
        if (sums) strips_ = std::min(strips_, max_summing);
    }

    GRAFT_HOST_DEVICE Index rows() const { return rows_; }
    GRAFT_HOST_DEVICE Index width() const { return width_; }
    GRAFT_HOST_DEVICE Index packs() const { return packs_; }
    GRAFT_HOST_DEVICE Index strips() const { return strips_; }
    bool sums() const { return sums_; }
    Index blocks() const { return ceil_div(packs_ * strips_, block_size); }

private:
    Index rows_, width_, packs_, strips_;
    bool sums_;
};

}  // namespace graft::gpu
