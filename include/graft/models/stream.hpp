// The residual stream, and running a stack of blocks over it.
#pragma once

#include <concepts>
#include <utility>
#include <vector>

#include <graft/autograd/recompute.hpp>
#include <graft/ops/projected.hpp>

namespace graft {

/// The residual stream between blocks. The latest branch is still to be added, which the next norm does as it reads.
template <Backend B>
struct Stream {
    Tensor<B> residual;
    Projected<B> pending{};

    Tensor<B> settle() const { return pending.raw ? finish(pending, residual) : residual; }
};

/// stream = block(stream, context) for each block. The first `recomputed` keep only their input and a copy of the
/// context, and run again in the backward pass.
template <Backend B, std::copyable Context, std::invocable<Stream<B>, const Context&> Block>
Stream<B> run_blocks(const std::vector<Block>& blocks, Stream<B> stream, const Context& context, Index recomputed) {
    for (Index i = 0; i < std::ssize(blocks); ++i) {
        if (i < recomputed) {
            const auto run = [&block = blocks[i], context](const Tensor<B>& x) {
                return block(Stream<B>{x}, context).settle();
            };
            stream = {recompute(run, stream.settle())};
        } else {
            stream = blocks[i](std::move(stream), context);
        }
    }
    return stream;
}

}  // namespace graft
