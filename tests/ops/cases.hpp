// One struct for each kind of op: its fields are the op's options, and calling it runs the op on any backend.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/inputs.hpp"

namespace graft::test::cases {

using Kind = AnyStorage::Kind;

/// raw ⊙ gain + bias, as an input of the ops that fuse it.
struct Pending {
    Role raw = Role::trained;
    Role gain = Role::absent;
    Role bias = Role::absent;

    template <Backend B>
    Projected<B> operator()(Inputs<B>& in, const Shape& shape) const {
        return {in.activation("raw", shape, raw), in.wide("gain", {shape.cols()}, gain),
                in.wide("bias", {shape.cols()}, bias)};
    }
};

/// Ids below `bound`, with repeats.
inline std::vector<Token> some_ids(Index count, Index bound) {
    Rng rng{1};
    std::vector<Token> ids(count);
    for (Token& id : ids) id = static_cast<Token>(rng.below(bound));
    ids.front() = ids.back() = static_cast<Token>(bound - 1);
    return ids;
}

struct Arithmetic {
    enum class Op { plus, minus, times, square, scale, sum, mean, mse, concat, reshape, slice_rows, slice_cols };
    Op op;
    Shape shape;
    Role a = Role::trained;
    Role b = Role::trained;

    template <Backend B>
    WideTensor<B> operator()(Inputs<B>& in) const {
        const Tensor<B> x = in.activation("a", shape, a);
        const Tensor<B> y = in.activation("b", shape, b);
        const auto wide = [](const Tensor<B>& result) { return cast<typename B::Accum>(result); };
        switch (op) {
            case Op::plus: return wide(x + y);
            case Op::minus: return wide(x - y);
            case Op::times: return wide(x * y);
            case Op::square: return wide(x * x + y);
            case Op::scale: return wide(x * 0.25 + -3.0 * y);
            case Op::sum: return sum(x + y);
            case Op::mean: return mean(x + y);
            case Op::mse: return mse(x, y);
            case Op::concat: return wide(concat(x, y, x));
            case Op::reshape: return wide(reshape(x, {x.cols(), x.rows()}) * reshape(y, {x.cols(), x.rows()}));
            case Op::slice_rows: return wide(slice(x + y, Axis::rows, 1, x.rows() - 1));
            default: return wide(slice(x + y, Axis::cols, 1, x.cols() - 1));
        }
    }
};

struct Gather {
    Shape table;
    Axis axis;
    Index count;

    std::vector<Token> ids() const { return some_ids(count, axis == Axis::rows ? table.rows() : table.cols()); }

    template <Backend B>
    WideTensor<B> operator()(Inputs<B>& in) const {
        return gather(in.wide("table", table), Indices<B>{in.backend(), ids()}, axis);
    }
};

struct Product {
    Shape x;
    Index outputs;
    Role x_role = Role::trained;
    Role w_role = Role::trained;
    double scale = 0.7;

    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        return linear(in.activation("x", x, x_role), in.wide("w", {outputs, x.cols()}, w_role), scale);
    }
};

struct Drop {
    Shape shape;
    double probability;

    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        return dropout(in.activation("x", shape), in.dropout_place("mask", shape, probability));
    }
};

struct Finish {
    Shape shape;
    Pending pending;
    Role residual;

    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        return finish(pending(in, shape), in.activation("residual", shape, residual));
    }
};

struct Activate {
    Shape shape;
    Pending pending;
    Activation kind;
    bool is_gated;

    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        return is_gated ? gated(pending(in, shape), kind) : activate(pending(in, shape), kind);
    }
};

struct AddNorm {
    enum class Use { both, normed, sum };
    Shape shape;
    Pending pending;
    bool centered = false;
    Role residual = Role::trained;
    Role weight = Role::trained;
    Role bias = Role::absent;
    Use use = Use::both;
    double epsilon = 0.03;

    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        const Normed<B> y = add_norm(in.activation("residual", shape, residual), pending(in, shape),
                                     in.wide("norm weight", {shape.cols()}, weight),
                                     in.wide("norm bias", {shape.cols()}, bias), {epsilon, centered});
        return use == Use::both ? concat(y.sum, y.normed) : use == Use::sum ? y.sum : y.normed;
    }
};

struct Rotary {
    Shape shape;
    Pending pending;
    Index heads;
    Index head_dim;

    static std::uint32_t position(Index row) { return (row * 5 + 2) % 23; }

    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        std::vector<RowId> rows(shape.rows());
        for (Index row = 0; row < shape.rows(); ++row) rows[row] = {7, position(row)};
        const WideTensor<B> table = rotary_table(upload(in.backend(), {shape.rows(), 1}, rows),
                                                 in.wide("frequencies", {head_dim / 2}, Role::frozen));
        return rotary(pending(in, shape), table, heads);
    }
};

struct Attention {
    AttentionShape shape;
    std::vector<std::int32_t> offsets;
    bool cached = false;  // the offsets then cut one example into the pieces that it arrives in
    double dropout = 0;

    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        B& backend = in.backend();
        const Index rows = offsets.back();
        const Tensor<B> qkv = in.activation("qkv", {rows, shape.fused_cols()}, cached ? Role::frozen : Role::trained);
        const Dropout place = in.dropout_place("mask", {rows, rows * shape.heads}, dropout);
        if (!cached) return attention(qkv, shape, Boundaries<B>{backend, offsets}, place);

        const Tensor<B> cache = in.spaced(full(backend, {rows + 2, 2 * shape.key_cols()}, not_a_number));
        Tensor<B> y{backend, {rows, shape.query_cols()}};
        for (std::size_t i = 0; i + 1 < offsets.size(); ++i) {
            const std::int32_t count = offsets[i + 1] - offsets[i];
            const Tensor<B> piece = cached_attention(slice(qkv, Axis::rows, offsets[i], count), shape,
                                                     Boundaries<B>{backend, std::vector{0, count}}, cache, offsets[i]);
            backend.copy(y.write().row_range(offsets[i], count), piece.view());
        }
        return y;
    }
};

struct Loss {
    Index rows;
    Index classes;
    Index width = 0;  // of the input to a frozen head; without one, the input is the logits
    Kind storage = Kind::f32;
    double spread = 1;
    double weight = 0.375;

    std::vector<Token> labels() const {
        std::vector<Token> ids = some_ids(rows, classes);
        for (Index row = 1; row < rows; row += 3) ids[row] = ignored_label;
        return ids;
    }

    template <Backend B>
    WideTensor<B> operator()(Inputs<B>& in) const {
        const Indices<B> targets{in.backend(), labels()};
        const WideTensor<B> factor = full<typename B::Accum>(in.backend(), Shape{}, weight);
        const Tensor<B> x = spread * in.activation("x", {rows, width > 0 ? width : classes});
        if (width == 0) return cross_entropy(in.spaced(x), targets, factor);
        return linear_cross_entropy(in.spaced(x), in.weight("w", {classes, width}, storage), targets, factor);
    }
};

/// One adapted layer. Its inputs are named by a letter and the layer's number.
struct Branch {
    Index outputs;
    Kind storage = Kind::f32;
    Index rank = 0;
    Role gain = Role::absent;
    Role bias = Role::absent;
    double dropout = 0;
    Role a = Role::trained;
    Role b = Role::trained;

    static double scale(Index number) { return 0.7 + 0.4 * number; }

    template <Backend B>
    Projection<B> operator()(Inputs<B>& in, Index number, const Shape& x, Layout layout) const {
        const auto name = [&](const char* letter) { return message(letter, number); };
        const Shape stored = layout == Layout::linear ? Shape{outputs, x.cols()} : Shape{x.cols(), outputs};
        return {in.weight(name("w"), stored, storage, layout),
                in.wide(name("bias"), {outputs}, bias),
                {in.wide(name("a"), {rank, x.cols()}, rank > 0 ? a : Role::absent),
                 in.wide(name("b"), {outputs, rank}, rank > 0 ? b : Role::absent), scale(number),
                 in.dropout_place(name("mask"), x, dropout)},
                in.wide(name("gain"), {outputs}, gain)};
    }
};

struct Project {
    Shape x;
    std::vector<Branch> branches;
    Role x_role = Role::trained;

    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        std::vector<Projection<B>> projections;
        projections.reserve(branches.size());
        for (const Branch& each : branches) projections.push_back(each(in, projections.size(), x, Layout::linear));
        return finish(project<B>(in.activation("x", x, x_role), std::span<const Projection<B>>{projections}));
    }
};

struct Embed {
    Index count;
    Index vocabulary;
    Branch table;

    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        return embed(Indices<B>{in.backend(), some_ids(count, vocabulary)},
                     table(in, 0, {1, vocabulary}, Layout::embedding));
    }
};

/// The norm is a constant under differentiation, so only the magnitude is trained here.
struct DoraGain {
    Index inputs;
    Index outputs;
    Index rank;
    Kind storage;
    Layout layout;

    template <Backend B>
    WideTensor<B> operator()(Inputs<B>& in) const {
        const Branch branch{.outputs = outputs, .storage = storage, .rank = rank, .a = Role::frozen, .b = Role::frozen};
        const Projection<B> layer = branch(in, 0, {1, inputs}, layout);
        return dora_gain(in.wide("magnitude", {outputs}),
                         adapted_norms(layer.weight, squared_norms(layer.weight), layer.low_rank));
    }
};

}  // namespace graft::test::cases
