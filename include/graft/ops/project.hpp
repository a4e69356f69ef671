// Several adapted projections of one input, as one node:  raw = x·Wᵀ + s · (dropout(x)·Aᵀ)·Bᵀ  for each.
//
// The backend is given the low-rank term with the frozen product, both ways, and W stays in its storage throughout.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include <graft/autograd/weight.hpp>
#include <graft/ops/dropout.hpp>
#include <graft/ops/projected.hpp>
#include <graft/ops/reshape.hpp>

namespace graft {

/// The update scale · b · a, with a of [rank, inputs] and b of [outputs, rank]. Undefined factors mean none.
template <Backend B>
struct LowRank {
    WideTensor<B> a{};
    WideTensor<B> b{};
    double scale = 1;
    Dropout dropout{};

    Index rank() const { return a ? a.rows() : 0; }

    void require_fits(const Weight<B>& weight) const {
        if (!a && !b) return;
        require(a.shape() == Shape{rank(), weight.inputs()} && b.shape() == Shape{weight.outputs(), rank()},
                "factors of ", b.shape(), " and ", a.shape(), " do not fit a weight of ", weight.shape());
    }
};

/// All that a layer computes: gain ⊙ (W·x + low-rank term) + bias.
template <Backend B>
struct Projection {
    Weight<B> weight;
    WideTensor<B> bias{};
    LowRank<B> low_rank{};
    WideTensor<B> gain{};
};

namespace detail {

template <Backend B>
class ProjectOp {
public:
    ProjectOp(const Tensor<B>& x, std::span<const Projection<B>> projections)
        : backend_(x.backend()), dx_(x), branches_(backend_.heap().resource(), projections.size()) {
        bool any_tracked = tracked(x);
        for (const auto& [weight, bias, term, gain] : projections) {
            require(weight.layout() == Layout::linear && weight.inputs() == x.cols(),
                    "project: cannot apply a weight of ", weight.shape(), " to an input of ", x.shape());
            require(&weight.backend() == &backend_of("project", x, term.a, term.b),
                    "project: its inputs are on different backends");
            term.require_fits(weight);
            for (const WideTensor<B>* each : {&gain, &bias}) {
                require(!*each || each->shape() == Shape{weight.outputs()}, "project: a gain or bias of ",
                        each->shape(), " does not fit a weight of ", weight.shape());
            }
            const RowMask<B> mask{backend_, term.rank() > 0 ? term.dropout : Dropout{}, x.rows()};
            branches_.add({weight, weight.version(), keep(term.a), keep(term.b), Gradient{term.a}, Gradient{term.b},
                           mask, term.scale, outputs_, ranks_, term.rank()});
            outputs_ += weight.outputs();
            ranks_ += term.rank();
            any_tracked = any_tracked || tracked(term.a, term.b, weight.trained());
            if (tracked(term.a, weight.trained())) x_ = save(x);
        }
        tracked_ = any_tracked;
    }

    bool is_tracked() const { return tracked_; }

    NextReader gradient_reader() const {
        const auto is_trained = [](const Branch& branch) { return branch.weight.is_parameter(); };
        const bool frozen = tracked_ && dx_ && std::ranges::none_of(branches_, is_trained);
        return frozen ? NextReader::frozen_product : NextReader::other;
    }

    Tensor<B> forward(const Tensor<B>& x) {
        reduce_rank(x);
        Parts parts = list<typename B::Part>();
        for (const Branch& branch : branches_) {
            parts.add({branch.weight.codec(), branch.columns_of(low_).view(), branch.b.get().view(), branch.scale,
                       !branch.weight.is_parameter(), RowDropout{}, branch.weight.stamp()});
        }
        Tensor<B> y{backend_, x.shape().with_cols(outputs_)};
        backend_.project(y.write(), TakenOperand{x}.view(), parts.items());
        return y;
    }

    void operator()(const Tensor<B>& dy) const {
        const Tensor<B> d_low = output_side_gradients(dy);
        input_side_gradients(dy, d_low);
        if (!dx_) return;

        Parts parts = list<typename B::Part>();
        for (const Branch& branch : branches_) {
            require_unchanged(branch.weight.version(), branch.weight_version);
            parts.add({branch.weight.codec(), branch.columns_of(d_low).view(), branch.a.get().view(), 1,
                       !branch.weight.is_parameter(), branch.mask.view(), branch.weight.stamp()});
        }
        const Tensor<B> dx = dx_.room();
        backend_.project_back(dx.write(), TakenOperand{dy}.view(), parts.items());
        dx_.add(dx);
    }

private:
    using Accum = typename B::Accum;
    using Parts = List<typename B::Part>;
    using Side = RankSide<typename B::Compute, Accum>;
    using Sides = List<Side>;

    struct Branch {
        Weight<B> weight;
        std::uint64_t weight_version;
        Saved<B, Accum> a, b;
        Gradient<B, Accum> da, db;
        RowMask<B> mask;
        double scale;
        Index first_output, first_rank, rank;

        auto outputs_of(const Tensor<B>& y) const { return y.view().col_range(first_output, weight.outputs()); }

        Tensor<B> columns_of(const Tensor<B>& low) const {
            return rank > 0 ? low.detached_slice(Axis::cols, first_rank, rank) : Tensor<B>{};
        }
    };

    template <std::move_constructible Item>
    List<Item> list() const {
        return {backend_.heap().resource(), branches_.size()};
    }

    /// low = dropout(x)·Aᵀ for every branch, side by side.
    void reduce_rank(const Tensor<B>& x) {
        if (ranks_ == 0) return;
        low_ = {backend_, {x.rows(), ranks_}};
        Sides sides = list<Side>();
        for (const Branch& branch : branches_) {
            if (branch.rank == 0) continue;
            sides.add({.is_input = true,
                       .wide = x.view(),
                       .dropout = branch.mask.view(),
                       .factor = branch.a.get().view(),
                       .narrowed = branch.columns_of(low_).write()});
        }
        backend_.reduce_rank(low_.write(), sides.items());
    }

    /// dB = s·dyᵀ·low. Returns d_low = s·dy·B.
    Tensor<B> output_side_gradients(const Tensor<B>& dy) const {
        if (ranks_ == 0) return {};
        Tensor<B> d_low{backend_, low_.shape()};
        Sides sides = list<Side>();
        for (const Branch& branch : branches_) {
            if (branch.rank == 0) continue;
            sides.add({.wide = branch.outputs_of(dy),
                       .scale = branch.scale,
                       .factor = branch.b.get().view(),
                       .narrowed = branch.columns_of(d_low).write(),
                       .other = branch.columns_of(low_).view(),
                       .gradient = branch.db ? branch.db.sum() : View<Accum>{}});
        }
        backend_.factor_backward(sides.items());
        return d_low;
    }

    /// dA = d_lowᵀ·dropout(x) and, where W is trained, dW = dyᵀ·x. Only these need x, which may have to be rebuilt.
    void input_side_gradients(const Tensor<B>& dy, const Tensor<B>& d_low) const {
        const Tensor<B> x = x_.get();
        Sides sides = list<Side>();
        for (const Branch& branch : branches_) {
            if (branch.da) {
                sides.add({.is_input = true,
                           .wide = x.view(),
                           .dropout = branch.mask.view(),
                           .other = branch.columns_of(d_low).view(),
                           .gradient = branch.da.sum()});
            }
            if (const Gradient dw{branch.weight.trained()})
                backend_.product(dw.sum(), branch.outputs_of(dy), x.view(), {.transpose_a = true, .accumulate = true});
        }
        if (sides.size() > 0) backend_.factor_backward(sides.items());
    }

    B& backend_;
    Gradient<B, typename B::Compute> dx_;
    Saved<B, typename B::Compute> x_;
    List<Branch> branches_;
    Tensor<B> low_;
    Index outputs_ = 0;
    Index ranks_ = 0;
    bool tracked_ = false;
};

/// The projections' gains or biases end to end, with `absent` for those that have none; undefined if none has.
template <Backend B>
WideTensor<B> join(std::span<const Projection<B>> projections, WideTensor<B> Projection<B>::*member, double absent) {
    if (std::ranges::none_of(projections, [&](const Projection<B>& each) { return !!(each.*member); })) return {};
    B& backend = projections[0].weight.backend();
    List<WideTensor<B>> parts{backend.heap().resource(), projections.size()};
    for (const Projection<B>& each : projections) {
        parts.add(each.*member ? WideTensor<B>{each.*member}
                               : full<typename B::Accum>(backend, {each.weight.outputs()}, absent));
    }
    return concat<B, typename B::Accum>(parts.items());
}

}  // namespace detail

/// The projections' results side by side.
template <Backend B>
Projected<B> project(const Tensor<B>& x, std::type_identity_t<std::span<const Projection<B>>> projections) {
    require(!projections.empty(), "project: needs at least one projection");
    detail::ProjectOp<B> op{x, projections};
    Tensor<B> raw = op.forward(x);
    const detail::NextReader reader = op.gradient_reader();
    if (op.is_tracked()) record(raw, std::move(op));
    return {std::move(raw), detail::join(projections, &Projection<B>::gain, 1),
            detail::join(projections, &Projection<B>::bias, 0), reader};
}

}  // namespace graft
