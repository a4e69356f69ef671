// How most kernels cover a matrix: a thread keeps to one pack of columns, and walks down every n-th row.
//
// A warp's accesses are then contiguous, and whatever belongs to a column, such as a gain or the sum of its gradient,
// stays in registers. The split depends on the shape alone, so sums are the same on every run and every GPU.
#pragma once

#include <type_traits>

#include <graft/kernels/cuda/launch.cuh>
#include <graft/kernels/cuda/pack.cuh>

namespace graft::gpu {

/// One thread's part: the rows first, first + step, ... before `end`.
struct Strip {
    Index col, first, step, end;

    __device__ explicit operator bool() const { return first < step; }
};

class Walk : public Strips {
public:
    using Strips::Strips;

    /// Launches whichever instance of a kernel suits the width.
    template <class... Parameters>
    void run(Stream stream, void (*packed)(Walk, Parameters...), void (*single)(Walk, Parameters...),
             std::type_identity_t<Parameters>... arguments) const {
        launch(stream, {blocks()}, width() > 1 ? packed : single, *this, arguments...);
    }

    /// False for the spare threads of the last block.
    __device__ Strip mine() const {
        return {thread_index() % packs() * width(), thread_index() / packs(), strips(), rows()};
    }

    /// Calls body(strip, where to write the result), in a kernel that may be given a RoundingWalk instead.
    template <Value T, class Body>
    __device__ void each(View<T> result, Body body) const {
        if (const Strip strip = mine()) body(strip, result);
    }
};

}  // namespace graft::gpu
