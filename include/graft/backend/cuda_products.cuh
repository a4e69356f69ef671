// Products of any mix of types, and projections through stored weights.
#pragma once

#include <algorithm>
#include <span>

#include <graft/backend/backend.hpp>
#include <graft/backend/cuda_blas.cuh>
#include <graft/backend/cuda_scratch.cuh>
#include <graft/kernels/cuda/codec.cuh>
#include <graft/kernels/cuda/elementwise.cuh>

namespace graft::gpu {

template <Value T>
class Products {
public:
    using Part = ProjectionPart<Codec<T>, T, float>;
    using Parts = std::span<const Part>;

    /// The low-rank term rides in the frozen product if the result is this many times as wide as the input. Riding
    /// reads and writes the input once more; not riding writes the result, and reads it back, once more.
    static constexpr Index riding_ratio = 3;

    Products(Runtime& memory, Stream stream, bool tune)
        : memory_(memory), stream_(stream), blas_(memory, stream, tune) {}

    /// In f32 if all three are; otherwise an f32 operand is first rounded to bf16.
    template <Value Out, Value A, Value B>
    void multiply(View<Out> out, View<const A> a, View<const B> b, const ProductOptions& options) {
        if (out.size() == 0) return;
        if (a.size() == 0) {
            if (!options.accumulate) map(stream_, kernels::Fill{0}, out);
            return;
        }
        using In = std::conditional_t<sizeof(Out) + sizeof(A) + sizeof(B) == 3 * sizeof(float), float, bf16>;
        Scratch scratch{memory_};
        blas_.multiply(out, operand<In>(a, scratch), operand<In>(b, scratch), options);
    }

    /// y = x · Wᵀ + scale · low · factorᵀ for each part, or with `back`, dx = Σ dy · W + scale · low · factor.
    template <Value Out>
    void project(View<Out> out, View<const T> in, Parts parts, bool back) {
        if (out.size() == 0) return;
        const bool in_place = std::ranges::all_of(parts, [](const Part& part) { return !!part.weight.dense(); });
        if (!in_place && total_rank(parts) > 0 && out.cols >= riding_ratio * in.cols) return ride(out, in, parts, back);

        // The small terms go first. The large product then adds to them as it writes, in f32.
        bool begun = write_low_rank_terms(out, parts, back);
        if (!in_place) {
            Scratch scratch{memory_};
            const View<T> weights = scratch.matrix<T>(back ? in.cols : out.cols, back ? out.cols : in.cols);
            decode(weights, parts);
            return multiply(out, in, as_input(weights), {.transpose_b = !back, .accumulate = begun});
        }
        for_parts(parts, [&](const Part& part, Index first) {
            const Index outputs = part.weight.rows();
            multiply(back ? out : out.col_range(first, outputs), back ? in.col_range(first, outputs) : in,
                     part.weight.dense(), {.transpose_b = !back, .accumulate = begun});
            begun = begun || back;
        });
    }

private:
    static Index total_rank(Parts parts) {
        Index rank = 0;
        for (const Part& part : parts) rank += part.low.cols;
        return rank;
    }

    /// Calls body(part, its first output).
    static void for_parts(Parts parts, std::invocable<const Part&, Index> auto body) {
        Index first = 0;
        for (const Part& part : parts) {
            body(part, first);
            first += part.weight.rows();
        }
    }

    template <Value To, Value From>
    View<const To> operand(View<const From> matrix, Scratch& scratch) {
        if constexpr (std::same_as<To, From>) {
            if (matrix.stride >= matrix.cols) return matrix;  // cuBLASLt refuses rows that overlap
        }
        const View<To> copy = scratch.matrix<To>(matrix.rows, matrix.cols);
        map(stream_, kernels::Identity{}, copy, matrix);
        return copy;
    }

    /// The parts' weights, one below another.
    void decode(View<T> weights, Parts parts) {
        for_parts(parts, [&](const Part& part, Index first) {
            part.weight.decode(stream_, weights.row_range(first, part.weight.rows()).col_range(0, part.weight.cols()),
                               nullptr);
        });
    }

    /// Returns whether there are any; then all of `out` is written.
    template <Value Out>
    bool write_low_rank_terms(View<Out> out, Parts parts, bool back) {
        if (total_rank(parts) == 0) return false;
        bool begun = false;
        for_parts(parts, [&](const Part& part, Index first) {
            const View<Out> target = back ? out : out.col_range(first, part.weight.rows());
            if (part.low) {
                multiply(target, part.low, part.factor,
                         {.transpose_b = !back, .scale = part.scale, .accumulate = begun});
                begun = back;
            } else if (!back) {
                map(stream_, kernels::Fill{0}, target);
            }
        });
        return true;
    }

    /// One product, a little deeper: [x | low] · [W | sB]ᵀ, or [dy | low] · [W ; sA].
    template <Value Out>
    void ride(View<Out> out, View<const T> in, Parts parts, bool back) {
        const Index depth = round_up(in.cols + total_rank(parts), 64);
        const Index extra = depth - in.cols;
        Scratch scratch{memory_};
        const View<T> weights = scratch.matrix<T>(back ? depth : out.cols, back ? out.cols : depth);
        const View<T> inputs = scratch.matrix<T>(in.rows, depth);
        map(stream_, kernels::Identity{}, inputs.col_range(0, in.cols), in);
        map(stream_, kernels::Fill{0}, inputs.col_range(in.cols, extra));
        decode(weights, parts);
        map(stream_, kernels::Fill{0}, back ? weights.row_range(in.cols, extra) : weights.col_range(in.cols, extra));

        Index next = in.cols;
        for_parts(parts, [&](const Part& part, Index first) {
            const Index rank = part.low.cols;
            if (rank == 0) return;
            map(stream_, kernels::Identity{}, inputs.col_range(next, rank), part.low);
            map(stream_, kernels::Scale{part.scale},
                back ? weights.row_range(next, rank)
                     : weights.row_range(first, part.weight.rows()).col_range(next, rank),
                part.factor);
            next += rank;
        });
        multiply(out, as_input(inputs), as_input(weights), {.transpose_b = !back});
    }

    Runtime& memory_;
    Stream stream_;
    Blas blas_;
};

}  // namespace graft::gpu
