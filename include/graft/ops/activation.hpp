// y = f(x), and the gated form y = f(gate) ⊙ up on rows that are [gate | up].
#pragma once

#include <graft/ops/projected.hpp>

namespace graft {

namespace detail {

template <Backend B>
Tensor<B> activate_into(Index cols, const Projected<B>& x, Activation kind) {
    B& backend = x.checked_backend("activation");
    const auto saved = SavedProjected<B>::whole(x);
    const auto compute = [&backend, saved, kind,
                          shape = x.raw.shape().with_cols(cols)](NextReader reader = NextReader::other) {
        Tensor<B> y{backend, shape};
        write_operand(y, reader,
                      [&](RoundedView<typename B::Compute> out) { backend.activate(out, saved.get().view(), kind); });
        return y;
    };
    Tensor<B> y = compute(NextReader::frozen_product);
    if (!x.is_tracked()) return y;  // nothing else holds x, and y is no larger
    set_recipe(y, compute);
    record(y, [&backend, saved, kind, dx = ProjectedGradient{x}](const Tensor<B>& dy) {
        dx.add({backend, dx.shape()},
               [&](auto out) { backend.activate_backward(out, dy.view(), saved.get().view(), kind); });
    });
    return y;
}

}  // namespace detail

template <Backend B>
Tensor<B> activate(const Projected<B>& x, Activation kind) {
    return detail::activate_into(x.raw.cols(), x, kind);
}

template <Backend B>
Tensor<B> activate(const Tensor<B>& x, Activation kind) {
    return activate(Projected<B>{x}, kind);
}

template <Backend B>
Tensor<B> gated(const Projected<B>& gate_and_up, Activation kind = Activation::silu) {
    require(gate_and_up.raw.cols() % 2 == 0, "gated: cannot halve the rows of ", gate_and_up.raw.shape());
    return detail::activate_into(gate_and_up.raw.cols() / 2, gate_and_up, kind);
}

}  // namespace graft
