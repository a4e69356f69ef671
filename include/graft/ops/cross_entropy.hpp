// loss = weight · Σᵢ −log softmax(logitsᵢ)[labelᵢ], over the rows whose label is not ignored_label.
#pragma once

#include <algorithm>
#include <span>

#include <graft/autograd/weight.hpp>
#include <graft/ops/gather.hpp>
#include <graft/ops/reduce.hpp>

namespace graft {

namespace detail {

template <Backend B>
B& check_labels(const Tensor<B>& x, Index classes, const Indices<B>& labels, const WideTensor<B>& weight) {
    require(labels.size() == x.rows(), "cross_entropy: ", labels.size(), " labels for an input of ", x.shape());
    require(weight && weight.shape() == Shape{} && !weight.requires_grad(),
            "cross_entropy: its weight must be a constant scalar");
    labels.require_labels_below(classes, "cross_entropy");
    return backend_of("cross_entropy", x, labels.tensor(), weight);
}

}  // namespace detail

/// `weight` is a scalar in the backend's memory, such as one over the number of targets in a whole step.
template <Backend B>
WideTensor<B> cross_entropy(const Tensor<B>& logits, const Indices<B>& labels, const WideTensor<B>& weight) {
    B& backend = detail::check_labels(logits, logits.cols(), labels, weight);
    const WideTensor<B> losses{backend, {logits.rows()}};
    backend.cross_entropy(losses.write().data, {}, logits.view(), labels.data(), weight.view().data);
    WideTensor<B> loss = sum(losses);
    if (tracked(logits)) {
        record(loss, [&backend, losses, labels, weight = keep(weight), d_logits = Gradient{logits},
                      logits = save(logits)](const WideTensor<B>& d_loss) {
            const Tensor<B> gradient = d_logits.room();
            backend.cross_entropy(losses.write().data, gradient.write(), logits.get().view(), labels.data(),
                                  (d_loss * weight.get()).view().data);
            d_logits.add(gradient);
        });
    }
    return loss;
}

/// The mean over the labels that are not ignored.
template <Backend B>
WideTensor<B> cross_entropy(const Tensor<B>& logits, std::span<const Token> labels) {
    const Index targets = std::ssize(labels) - std::ranges::count(labels, ignored_label);
    require(targets > 0, "cross_entropy: every label is ignored");
    B& backend = logits.backend();
    return cross_entropy(logits, Indices<B>{backend, labels}, full<typename B::Accum>(backend, Shape{}, 1.0 / targets));
}

/// How many of `rows` rows of logits to hold at once. It never falls as `rows` rises, so the largest batch is the
/// one that needs most memory.
template <Backend B>
Index loss_chunk_rows(const B& backend, Index rows, Index classes) {
    const Index most = std::max<Index>(backend.loss_chunk_bytes / (classes * Index{sizeof(typename B::Compute)}), 128);
    return std::clamp<Index>(rows, 1, most / 64 * 64);
}

/// The cross-entropy of x·Wᵀ for a frozen W, holding one chunk of logits at a time. Each chunk's gradient is taken
/// back through W while the chunk is at hand, so no product runs twice.
template <Backend B>
WideTensor<B> linear_cross_entropy(const Tensor<B>& x, const Weight<B>& head, const Indices<B>& labels,
                                   const WideTensor<B>& weight) {
    B& backend = detail::check_labels(x, head.outputs(), labels, weight);
    require(head.layout() == Layout::linear && head.inputs() == x.cols() && &head.backend() == &backend,
            "cross_entropy: cannot apply a head of ", head.shape(), " to an input of ", x.shape());
    require(!tracked(head.trained()), "linear_cross_entropy: the head must be frozen");
    const Index chunk = loss_chunk_rows(backend, x.rows(), head.outputs());
    const Tensor<B> room{backend, {chunk, head.outputs()}};
    const Tensor<B> gradient = tracked(x) ? Tensor<B>{backend, x.shape()} : Tensor<B>{};
    const WideTensor<B> losses{backend, {x.rows()}};
    const typename B::Part part{.weight = head.codec(), .frozen = true, .stamp = head.stamp()};
    for (Index first = 0; first < x.rows(); first += chunk) {
        const auto logits = room.write().row_range(0, std::min(chunk, x.rows() - first));
        backend.project(logits, x.view().row_range(first, logits.rows), {&part, 1});
        backend.cross_entropy(losses.write().data + first, gradient ? logits : decltype(logits){}, logits,
                              labels.data() + first, weight.view().data);
        if (gradient) backend.project_back(gradient.write().row_range(first, logits.rows), logits, {&part, 1});
    }

    WideTensor<B> loss = sum(losses);
    if (gradient) {
        record(loss, [&backend, gradient, dx = Gradient{x}](const WideTensor<B>& d_loss) {
            backend.map(kernels::Times{}, gradient.write(), gradient.view(),
                        Broadcast<typename B::Accum>{d_loss.view().data});
            dx.add(gradient);
        });
    }
    return loss;
}

}  // namespace graft
