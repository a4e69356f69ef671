#pragma once

#include <utility>

#include <graft/autograd/record.hpp>
#include <graft/autograd/saved.hpp>

namespace graft {

/// function(x), keeping only x: the backward pass calls the function again. It is copied, and whatever it refers to
/// must outlive that pass. Parameters that it reaches get their gradients even where x needs none.
template <Backend B, Real T, std::invocable<const Tensor<B, T>&> Function>
auto recompute(Function function, const Tensor<B, T>& x) {
    B& backend = x.backend();
    const Mode mode = backend.mode();
    auto result = [&] {
        const ModeScope unrecorded{backend, {false, mode.training, mode.row_ids}};
        return function(x).detach();
    }();
    if (!mode.recording) return result;

    record(result, [&backend, mode, function = std::move(function), input = save(x), edge = x.edge(),
                    writes = backend.tape().parameter_writes](const decltype(result)& gradient) {
        require_unchanged(backend.tape().parameter_writes, writes);
        const ModeScope as_before{backend, mode};
        // The new nodes are the newest, so the pass that is under way runs them next, on into x's own node.
        Gradient{function(Tensor<B, T>{backend, input.get().array(), edge})}.add(gradient);
    });
    return result;
}

}  // namespace graft
