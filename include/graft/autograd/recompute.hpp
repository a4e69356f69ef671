#pragma once

#include <utility>

#include <graft/autograd/record.hpp>
#include <graft/autograd/saved.hpp>
#include <graft/backend/host_link.hpp>

namespace graft {

/// Where recompute() keeps its input until the backward pass.
struct Keeping {
    /// The copy of the input, if it goes to the host.
    Ref<Offloaded> on_host{};
    /// What the backward pass needs after this input, and so fetches while the function runs again.
    Ref<Offloaded> needed_next{};
};

/// function(x), keeping only x: the backward pass calls the function again. It is copied, and whatever it refers to
/// must outlive that pass. Parameters that it reaches get their gradients even where x needs none.
template <Backend B, Real T, std::invocable<const Tensor<B, T>&> Function>
auto recompute(Function function, const Tensor<B, T>& x, const Keeping& keeping = {}) {
    B& backend = x.backend();
    const Mode mode = backend.mode();
    auto result = [&] {
        const ModeScope unrecorded{backend, {false, mode.training, mode.row_ids}};
        return function(x).detach();
    }();
    if (keeping.on_host) keeping.on_host->leave_device();  // only now, so that the function hid the copy
    if (!mode.recording) return result;

    record(result,
           [&backend, mode, keeping, function = std::move(function), input = keeping.on_host ? Saved<B, T>{} : save(x),
            edge = x.edge(), writes = backend.tape().parameter_writes](const decltype(result)& gradient) {
               require_unchanged(backend.tape().parameter_writes, writes);
               const ModeScope as_before{backend, mode};
               const Tensor<B, T> again{backend, keeping.on_host ? keeping.on_host->take() : input.get().array(), edge};
               if (keeping.needed_next) keeping.needed_next->prefetch();
               // The new nodes are the newest, so the pass that is under way runs them next, on into x's own node.
               Gradient{function(again)}.add(gradient);
           });
    return result;
}

}  // namespace graft
