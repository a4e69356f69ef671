#pragma once

#include <algorithm>

#include <graft/autograd/recompute.hpp>
#include <graft/nn/linear.hpp>
#include <graft/ops/cross_entropy.hpp>

namespace graft {

/// cross_entropy(head(x), labels, weight), without ever holding rows × classes. `rows` names x's rows for dropout.
template <Layer Head, Backend B>
WideTensor<B> head_loss(const Head& head, Index classes, const Tensor<B>& x, const Tensor<B, RowId>& rows,
                        const Indices<B>& labels, const WideTensor<B>& weight) {
    if constexpr (Described<Head>) {
        const Projection<B> projection = head.projection();
        if (!tracked(projection.weight.trained()) && !projection.low_rank.a && !projection.gain && !projection.bias) {
            return linear_cross_entropy(x, projection.weight, labels, weight);
        }
    }

    // A head with parameters must wait for the loss's own gradient, so it computes each chunk's logits twice.
    const Index chunk = loss_chunk_rows(x.backend(), x.rows(), classes);
    WideTensor<B> total = zeros<typename B::Accum>(x.backend(), Shape{});
    for (Index first = 0; first < x.rows(); first += chunk) {
        const Index count = std::min(chunk, x.rows() - first);
        const ModeScope scope = with_row_ids(rows.detached_slice(Axis::rows, first, count));
        const auto chunk_loss = [&head, weight, part = labels.part(first, count)](const Tensor<B>& hidden) {
            return cross_entropy(head(hidden), part, weight);
        };
        total = total + recompute(chunk_loss, slice(x, Axis::rows, first, count));
    }
    return total;
}

}  // namespace graft
