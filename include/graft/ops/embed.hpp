// A projection of one-hot inputs: token t gives gain ⊙ (E[t] + s · B · A[:, t]).
#pragma once

#include <graft/ops/arithmetic.hpp>
#include <graft/ops/gather.hpp>
#include <graft/ops/linear.hpp>
#include <graft/ops/project.hpp>

namespace graft {

template <Backend B>
Tensor<B> embed(const Indices<B>& ids, const Projection<B>& table) {
    const auto& [weight, bias, term, gain] = table;
    B& backend = weight.backend();
    require(weight.layout() == Layout::embedding, "embed: the weight is that of a linear layer");
    require(&ids.tensor().backend() == &backend, "embed: its inputs are on different backends");
    ids.require_ids_below(weight.inputs(), "embed");
    term.require_fits(weight);

    Tensor<B> rows;
    if (weight.is_parameter()) {
        rows = cast<typename B::Compute>(gather(weight.trained(), ids));
    } else {
        rows = {backend, {ids.size(), weight.outputs()}};
        backend.decode(rows.write(), weight.codec(), ids.data());
    }
    if (term.a) rows = rows + linear(cast<typename B::Compute>(gather(term.a, ids, Axis::cols)), term.b, term.scale);
    return finish(Projected<B>{rows, gain, bias});
}

}  // namespace graft
