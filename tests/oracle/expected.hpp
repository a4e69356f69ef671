// What each case of the catalogue should give.
#pragma once

#include <complex>
#include <string>

#include "ops/cases.hpp"
#include "oracle/maths.hpp"

namespace graft::test::oracle {

/// A case's inputs by name. A vector is a single row.
struct Given {
    const HostInputs& inputs;

    Matrix operator()(const std::string& name) const {
        const HostMatrix& input = inputs.at(name);
        const Index width = input.shape.cols();
        return matrix(input.shape.rows(), width, [&](Index i, Index j) { return input.values[i * width + j]; });
    }

    Matrix operator()(const std::string& name, double absent) const {
        return inputs.contains(name) ? (*this)(name) : scalar(absent);
    }

    Matrix pending() const { return plus(times((*this)("raw", 0), (*this)("gain", 1)), (*this)("bias", 0)); }

    /// s·B·A of one layer, as [outputs, inputs].
    Matrix update(Index number) const {
        return scaled(cases::Branch::scale(number),
                      linear((*this)(message("b", number)), transposed((*this)(message("a", number)))));
    }
};

inline Matrix expected(const cases::Arithmetic& op, const Given& in) {
    using Op = cases::Arithmetic::Op;
    const Matrix a = in("a");
    const Matrix b = in("b");
    const Matrix difference = plus(a, scaled(-1, b));
    switch (op.op) {
        case Op::plus: return plus(a, b);
        case Op::minus: return plus(a, scaled(-1, b));
        case Op::times: return times(a, b);
        case Op::square: return plus(times(a, a), b);
        case Op::scale: return plus(scaled(0.25, a), scaled(-3, b));
        case Op::sum: return scalar(total(a) + total(b));
        case Op::mean: return scalar((total(a) + total(b)) / op.shape.size());
        case Op::mse: return scalar(total(times(difference, difference)) / op.shape.size());
        case Op::concat: return beside(beside(a, b), a);
        case Op::reshape:
            return matrix(cols(a), rows(a),
                          [&](Index i, Index j) { return a.flat(i * rows(a) + j) * b.flat(i * rows(a) + j); });
        case Op::slice_rows: return block(plus(a, b), 1, 0, rows(a) - 1, cols(a));
        default: return block(plus(a, b), 0, 1, rows(a), cols(a) - 1);
    }
}

inline Matrix expected(const cases::Gather& op, const Given& in) {
    return pick_rows(op.axis == Axis::rows ? in("table") : transposed(in("table")), op.ids());
}

inline Matrix expected(const cases::Product& op, const Given& in) { return scaled(op.scale, linear(in("x"), in("w"))); }

inline Matrix expected(const cases::Drop&, const Given& in) { return times(in("x"), in("mask")); }

inline Matrix expected(const cases::Finish&, const Given& in) { return plus(in.pending(), in("residual", 0)); }

inline Matrix expected(const cases::Activate& op, const Given& in) {
    const Matrix x = in.pending();
    const Index width = op.is_gated ? cols(x) / 2 : cols(x);
    return matrix(rows(x), width,
                  [&](Index i, Index j) { return activate(x(i, j), op.kind) * (op.is_gated ? x(i, width + j) : 1); });
}

inline Matrix expected(const cases::AddNorm& op, const Given& in) {
    using Use = cases::AddNorm::Use;
    const Matrix sum = plus(in("residual"), in.pending());
    const Matrix normed = plus(times(normalize(sum, op.epsilon, op.centered), in("norm weight")), in("norm bias", 0));
    return op.use == Use::both ? beside(sum, normed) : op.use == Use::sum ? sum : normed;
}

inline Matrix expected(const cases::Rotary& op, const Given& in) {
    Matrix x = in.pending();
    const Matrix frequencies = in("frequencies");
    const Index half = op.head_dim / 2;
    for (Index i = 0; i < rows(x); ++i) {
        for (Index pair = 0; pair < op.heads * half; ++pair) {
            const Index j = pair / half * op.head_dim + pair % half;
            const double angle = cases::Rotary::position(i) * frequencies(0, pair % half);
            const std::complex turned = std::complex{x(i, j), x(i, j + half)} * std::polar(1.0, angle);
            x(i, j) = turned.real();
            x(i, j + half) = turned.imag();
        }
    }
    return x;
}

inline Matrix expected(const cases::Attention& op, const Given& in) {
    const AttentionShape& shape = op.shape;
    const Matrix qkv = in("qkv");
    const Matrix masks = in("mask");
    const std::vector<std::int32_t> offsets = op.cached ? std::vector{0, op.offsets.back()} : op.offsets;
    Matrix y = block(qkv, 0, 0, rows(qkv), shape.heads * shape.head_dim);
    for (std::size_t example = 0; example + 1 < offsets.size(); ++example) {
        const Index first = offsets[example];
        const Index length = offsets[example + 1] - first;
        const auto part = [&](Index head) { return block(qkv, first, head * shape.head_dim, length, shape.head_dim); };
        for (Index head = 0; head < shape.heads; ++head) {
            const Index key = shape.heads + head * shape.kv_heads / shape.heads;
            const Matrix mask =
                matrix(length, length, [&](Index i, Index j) { return masks(first + i, j * shape.heads + head); });
            const Matrix out = attend(part(head), part(key), part(key + shape.kv_heads), mask, shape);
            for (Index i = 0; i < length; ++i) std::copy_n(&out(i, 0), cols(out), &y(first + i, head * cols(out)));
        }
    }
    return y;
}

inline Matrix expected(const cases::Loss& op, const Given& in) {
    const Matrix x = scaled(op.spread, in("x"));
    return scalar(op.weight * cross_entropy(op.width > 0 ? linear(x, in("w")) : x, op.labels()));
}

inline Matrix expected(const cases::Project& op, const Given& in) {
    const Matrix x = in("x");
    Matrix all = block(x, 0, 0, rows(x), 0);
    for (Index i = 0; i < std::ssize(op.branches); ++i) {
        Matrix y = linear(x, in(message("w", i)));
        if (op.branches[i].rank > 0) y = plus(y, linear(times(x, in(message("mask", i))), in.update(i)));
        all = beside(all, plus(times(y, in(message("gain", i), 1)), in(message("bias", i), 0)));
    }
    return all;
}

inline Matrix expected(const cases::Embed& op, const Given& in) {
    const Matrix table = op.table.rank > 0 ? plus(in("w0"), transposed(in.update(0))) : in("w0");
    return times(pick_rows(table, cases::some_ids(op.count, op.vocabulary)), in("gain0", 1));
}

inline Matrix expected(const cases::DoraGain& op, const Given& in) {
    const Matrix w = plus(op.layout == Layout::linear ? in("w0") : transposed(in("w0")), in.update(0));
    const Matrix magnitude = in("magnitude");
    return matrix(1, op.outputs, [&](Index, Index i) {
        return magnitude(0, i) / std::sqrt(sum_over(op.inputs, [&](Index k) { return w(i, k) * w(i, k); }));
    });
}

}  // namespace graft::test::oracle
