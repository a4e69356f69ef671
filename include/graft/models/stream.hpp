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

namespace detail {

/// Starts to copy the input of a recomputed block to the host, if that is where it is to wait.
template <Backend B>
Ref<Offloaded> offload_if_planned(const Tensor<B>& input, [[maybe_unused]] Index block) {
    if constexpr (HasHostLink<B>) {
        B& backend = input.backend();
        if (backend.mode().recording && block < backend.host_link().offloaded_blocks) {
            return backend.heap().template make<Offloaded>(backend, backend.host_link(), input.array(),
                                                           Index{sizeof(typename B::Compute)});
        }
    }
    return {};
}

}  // namespace detail

/// stream = block(stream, context) for each block. The first `recomputed` keep only their input and a copy of the
/// context, and run again in the backward pass.
template <Backend B, std::copyable Context, std::invocable<Stream<B>, const Context&> Block>
Stream<B> run_blocks(const std::vector<Block>& blocks, Stream<B> stream, const Context& context, Index recomputed) {
    Keeping keeping;
    for (Index i = 0; i < std::ssize(blocks); ++i) {
        if (i < recomputed) {
            const auto run = [&block = blocks[i], context](const Tensor<B>& x) {
                return block(Stream<B>{x}, context).settle();
            };
            const Tensor<B> input = stream.settle();
            keeping = {.on_host = detail::offload_if_planned(input, i), .needed_next = keeping.on_host};
            stream = {recompute(run, input, keeping)};
        } else {
            stream = blocks[i](std::move(stream), context);
        }
    }
    return stream;
}

}  // namespace graft
