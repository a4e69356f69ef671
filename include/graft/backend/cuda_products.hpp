// Products of any mix of types, and projections through stored weights. This header only decides what to launch and
// with what scratch. It needs no part of CUDA, and a Dry backend runs it with kernels that do nothing.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include <graft/backend/backend.hpp>
#include <graft/backend/cuda_bounds.hpp>
#include <graft/backend/cuda_scratch.hpp>
#include <graft/kernels/cuda/expansion.hpp>
#include <graft/kernels/cuda/fp8_number.hpp>

namespace graft::gpu {

template <class K, class T>
concept ProductKernels = requires(K launcher, const typename K::Codec weight, View<T> out, View<const T> in,
                                  ProjectionPart<typename K::Codec, T, float> part, View<fp8> bytes, float* floats,
                                  View<float> wide, const ThinJobs jobs, const Expansion expansion) {
    launcher.map(kernels::Identity{}, out, in);
    launcher.decode(out, weight);
    launcher.multiply(out, in, in, ProductOptions{}, ResultScales{});
    launcher.project_few_rows(out, in, part);
    launcher.dropout(out, in, RowDropout{}, true);
    launcher.expand(expansion);
    launcher.thin_products(jobs);
    launcher.norm_growth(floats, wide, weight, wide, wide, 1.F);
    launcher.bound(floats, weight);
    launcher.round_weights(bytes, weight, floats, true);
    launcher.round_rows(RoundedRows{}, in);
    { weight.dense() } -> std::same_as<View<const T>>;
    { weight.packs() } -> std::same_as<bool>;
};

/// Whether frozen products run in FP8, and if so, what gives each row of the result its scale.
enum class Fp8Use { none, scaled_by_product, scaled_after };

template <Value T, ProductKernels<T> Kernels>
class Products {
public:
    using Part = ProjectionPart<typename Kernels::Codec, T, float>;
    using Parts = std::span<const Part>;

    /// The low-rank term rides in the frozen product if the result is this many times as wide as the input. Riding
    /// reads and writes the input once more; not riding writes the result, and reads it back, once more.
    static constexpr Index riding_ratio = 3;

    /// With fewer results than this, the launches that prepare a ride take longer than writing the term.
    static constexpr Index least_riding = Index{1} << 25;

    /// Tensor cores want rows of whole 16-byte vectors. Rows up to this long, such as those of a rank, are padded.
    static constexpr Index max_padded = 256;

    /// Up to this many rows, decoding a weight for each costs less than writing it to scratch once and reading it back.
    static constexpr Index few_rows = 4;

    /// A weight with more outputs is a head, and stays out of FP8: the gradient of its logits holds a number near 1
    /// beside many near 1 / outputs, which is more than FP8's normal range.
    static constexpr auto max_fp8_outputs = static_cast<Index>(fp8::largest / fp8::least_normal);

    Products(Runtime& memory, Kernels& launcher, Fp8Use fp8_use)
        : memory_(memory), kernels_(launcher), fp8_use_(fp8_use) {
        require(fp8_use == Fp8Use::none || std::same_as<T, bf16>, "FP8 products are for Cuda<bf16>");
        if (fp8_use != Fp8Use::none) bounds_.emplace(memory);
    }

    /// In f32 if all three are; otherwise an f32 operand is first rounded to bf16.
    template <Value Out, Value A, Value B>
    void multiply(View<Out> out, View<const A> a, View<const B> b, const ProductOptions& options) {
        if (out.size() == 0) return;
        if (a.size() == 0) {
            if (!options.accumulate) kernels_.map(kernels::Fill{0}, out);
            return;
        }
        using In = std::conditional_t<sizeof(Out) + sizeof(A) + sizeof(B) == 3 * sizeof(float), float, bf16>;
        constexpr bool pads = std::same_as<In, bf16>;
        const auto padded = [](Index size, bool is_row_length) {
            return pads && is_row_length && size <= max_padded ? round_up(size, full_width) : size;
        };
        const bool flip_a = options.transpose_a;
        const bool flip_b = options.transpose_b;
        const Index rows = padded(out.rows, flip_a);
        const Index cols = padded(out.cols, true);
        const Index depth = padded(flip_a ? a.rows : a.cols, !flip_a || flip_b);

        Scratch scratch{memory_};
        const View<const In> left = operand<In>(a, flip_a ? depth : rows, flip_a ? rows : depth, scratch);
        const View<const In> right = operand<In>(b, flip_b ? cols : depth, flip_b ? depth : cols, scratch);
        if (serves<In>(out, rows, cols)) return kernels_.multiply(out, left, right, options, ResultScales{});

        const View<float> wide = scratch.matrix<float>(rows, cols);
        kernels_.multiply(wide, left, right, {flip_a, flip_b, options.scale}, ResultScales{});
        const View<const float> result = corner(wide, out);
        if (options.accumulate) return kernels_.map(kernels::Plus{}, out, as_input(out), result);
        kernels_.map(kernels::Identity{}, out, result);
    }

    /// As ProjectionPart describes it, forward or `back`.
    template <Value Out>
    void project(View<Out> out, const RoundedView<const T>& in, Parts parts, bool back) {
        if (out.size() == 0) return;
        if constexpr (std::same_as<Out, T>) {
            if (!back && in.rows <= few_rows && fit_packs(in, parts)) return project_few_rows(out, in, parts);
            if constexpr (std::same_as<T, bf16>) {
                if (suits_fp8(out, in, parts)) return project_in_fp8(out, in, parts, back);
            }
        }
        const bool in_place = std::ranges::all_of(parts, [](const Part& part) { return !!part.weight.dense(); });
        if (!in_place && suits_riding(out, in, parts, back)) return ride(out, in, parts, back);

        // The small terms go first. The large product then adds to them as it writes, in f32.
        bool begun = low_rank_terms(out, parts, back, false);
        if (!in_place) {
            Scratch scratch{memory_};
            const View<T> weights = scratch.matrix<T>(back ? in.cols : out.cols, back ? out.cols : in.cols);
            decode(weights, parts);
            return multiply(out, in, as_input(weights), {.transpose_b = !back, .accumulate = begun});
        }
        for_parts(parts, [&](const Part& part, Index first) {
            const Index outputs = part.weight.rows();
            multiply(back ? out : out.col_range(first, outputs), back ? in.col_range(first, outputs) : as_input(in),
                     part.weight.dense(), {.transpose_b = !back, .accumulate = begun});
            begun = begun || back;
        });
    }

    /// While this is off, every FP8 product finds its weights' scale again.
    void remember_scales(bool remember) { remembers_scales_ = remember; }

    /// The room for an operand's copy in FP8, or 0 if no product could read one.
    Index rounded_bytes(View<const T> in) const {
        const bool suits = fp8_use_ != Fp8Use::none && in.rows > few_rows && in.cols % 16 == 0 && fits_packs(in);
        return suits ? RoundedRows::bytes(in.rows, in.cols) : 0;
    }

    /// Runs them all in one launch and returns true, or returns false if they do not suit its kernel.
    bool thin_products(std::span<const ThinSide> sides) {
        if (!ThinJobs::suit(sides)) return false;
        ThinJobs jobs{sides};
        Scratch scratch{memory_};
        jobs.give_partials(scratch.array<float>(jobs.partial_floats()));
        kernels_.thin_products(jobs);
        return true;
    }

    /// Likewise for ‖W + scale · b · a‖² − ‖W‖², by row.
    bool norm_growth(float* out, const typename Kernels::Codec& weight, View<const float> a, View<const float> b,
                     double scale) {
        if (!std::same_as<T, bf16> || a.rows > max_thin_rank || !weight.packs()) return false;
        Scratch scratch{memory_};
        const View<float> partials = scratch.matrix<float>(ceil_div(weight.cols(), Expansion::cols), weight.rows());
        kernels_.norm_growth(out, partials, weight, a, b, static_cast<float>(scale));
        return true;
    }

private:
    template <Value Out>
    static constexpr bool in_bf16 = std::same_as<T, bf16>&& std::same_as<Out, bf16>;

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

    template <Value U, Value Like>
    static View<U> corner(View<U> matrix, View<Like> like) {
        return matrix.row_range(0, like.rows).col_range(0, like.cols);
    }

    /// Whether a product of In can use a matrix where it lies, as one of this size.
    template <Value In, Value U>
    static bool serves(View<U> matrix, Index rows, Index cols) {
        const bool fast = std::same_as<In, float> || cols > max_padded || fits_packs(matrix);
        return fast && matrix.rows == rows && matrix.cols == cols && matrix.stride >= cols;  // rows may not overlap
    }

    template <Value To, Value From>
    View<const To> operand(View<const From> matrix, Index rows, Index cols, Scratch& scratch) {
        if constexpr (std::same_as<To, From>) {
            if (serves<To>(matrix, rows, cols)) return matrix;
        }
        const View<To> copy = scratch.matrix<To>(rows, cols);
        if (copy.size() > matrix.size()) kernels_.map(kernels::Fill{0}, copy);
        kernels_.map(kernels::Identity{}, corner(copy, matrix), matrix);
        return copy;
    }

    /// The parts' weights, one below another.
    void decode(View<T> weights, Parts parts) {
        for_parts(parts, [&](const Part& part, Index first) {
            kernels_.decode(weights.row_range(first, part.weight.rows()).col_range(0, part.weight.cols()), part.weight);
        });
    }

    /// Writes them to `out`, or adds them if it is `begun`. Returns whether there are any; then all of it is begun.
    template <Value Out>
    bool low_rank_terms(View<Out> out, Parts parts, bool back, bool begun) {
        if (total_rank(parts) == 0) return false;
        if constexpr (in_bf16<Out>) {
            if (Expansion::suits(out, parts, back)) {
                kernels_.expand(Expansion{out, parts, back, begun});
                return true;
            }
        }
        for_parts(parts, [&](const Part& part, Index first) {
            const View<Out> target = back ? out : out.col_range(first, part.weight.rows());
            if (part.dropout) {
                Scratch scratch{memory_};
                const View<Out> term = scratch.matrix<Out>(out.rows, out.cols);
                multiply(term, part.low, part.factor, {.scale = part.scale});
                kernels_.dropout(out, as_input(term), part.dropout, begun);
            } else if (part.low) {
                multiply(target, part.low, part.factor,
                         {.transpose_b = !back, .scale = part.scale, .accumulate = begun});
            } else if (!back && !begun) {
                kernels_.map(kernels::Fill{0}, target);
            }
            begun = begun || (back && part.low);
        });
        return true;
    }

    template <Value Out>
    static bool suits_riding(View<Out> out, View<const T> in, Parts parts, [[maybe_unused]] bool back) {
        if constexpr (in_bf16<Out>) {
            if (out.size() < least_riding && Expansion::suits(out, parts, back)) return false;
        }
        // A mask stands between A and x, so a term with dropout cannot ride.
        return total_rank(parts) > 0 && out.cols >= riding_ratio * in.cols &&
               std::ranges::none_of(parts, [](const Part& part) { return !!part.dropout; });
    }

    /// One product, a little deeper: [x | low] · [W | sB]ᵀ, or [dy | low] · [W ; sA].
    template <Value Out>
    void ride(View<Out> out, View<const T> in, Parts parts, bool back) {
        const Index depth = round_up(in.cols + total_rank(parts), 64);
        const Index extra = depth - in.cols;
        Scratch scratch{memory_};
        const View<T> weights = scratch.matrix<T>(back ? depth : out.cols, back ? out.cols : depth);
        const View<T> inputs = scratch.matrix<T>(in.rows, depth);
        kernels_.map(kernels::Identity{}, inputs.col_range(0, in.cols), in);
        kernels_.map(kernels::Fill{0}, inputs.col_range(in.cols, extra));
        decode(weights, parts);
        kernels_.map(kernels::Fill{0}, back ? weights.row_range(in.cols, extra) : weights.col_range(in.cols, extra));

        Index next = in.cols;
        for_parts(parts, [&](const Part& part, Index first) {
            const Index rank = part.low.cols;
            if (rank == 0) return;
            kernels_.map(kernels::Identity{}, inputs.col_range(next, rank), part.low);
            kernels_.map(kernels::Scale{part.scale},
                         back ? weights.row_range(next, rank)
                              : weights.row_range(first, part.weight.rows()).col_range(next, rank),
                         part.factor);
            next += rank;
        });
        multiply(out, as_input(inputs), as_input(weights), {.transpose_b = !back});
    }

    static bool fit_packs(View<const T> in, Parts parts) {
        return fits_packs(in) && std::ranges::all_of(parts, [](const Part& part) { return part.weight.packs(); });
    }

    void project_few_rows(View<T> out, View<const T> in, Parts parts) {
        for_parts(parts, [&](const Part& part, Index first) {
            kernels_.project_few_rows(out.col_range(first, part.weight.rows()), in, part);
        });
    }

    /// cuBLASLt multiplies FP8 only if every row of every matrix is whole 16-byte vectors.
    bool suits_fp8(View<T> out, View<const T> in, Parts parts) const {
        const auto suits = [](const Part& part) {
            const Index outputs = part.weight.rows();
            return part.frozen && outputs <= max_fp8_outputs && outputs % 16 == 0 && part.weight.cols() % 16 == 0;
        };
        return fp8_use_ != Fp8Use::none && fits_packs(out) && fit_packs(in, parts) && std::ranges::all_of(parts, suits);
    }

    /// The low-rank terms keep their precision, and so cannot ride.
    void project_in_fp8(View<T> out, const RoundedView<const T>& in, Parts parts, bool back) {
        if (fp8_use_ == Fp8Use::scaled_by_product) {
            return multiply_in_fp8(out, in, parts, back, low_rank_terms(out, parts, back, false));
        }
        multiply_in_fp8(out, in, parts, back, false);
        low_rank_terms(out, parts, back, true);
    }

    const float* largest_weight(Parts parts) {
        const WeightBounds::Place place = remembers_scales_ ? bounds_->find(parts) : bounds_->shared();
        if (!place.known) {
            kernels_.map(kernels::Fill{0}, View<float>{place.largest, 1, 1, 1});
            for (const Part& part : parts) kernels_.bound(place.largest, part.weight);
        }
        return place.largest;
    }

    /// FP8 operands must both run along the sum, so going back, the weights are transposed as they are decoded.
    void multiply_in_fp8(View<T> out, RoundedView<const T> in, Parts parts, bool back, bool accumulate) {
        Scratch scratch{memory_};
        const View<fp8> weights{scratch.array<fp8>(out.cols * in.cols), out.cols, in.cols, in.cols};
        if (in.rounded == nullptr) {
            in.rounded = scratch.array<std::byte>(RoundedRows::bytes(in.rows, in.cols));
            kernels_.round_rows(RoundedRows::of(in), in);
        }
        const RoundedRows inputs = RoundedRows::of(in);
        const float* const largest = largest_weight(parts);
        const View<float> col_scales = scratch.matrix<float>(1, out.cols);

        for_parts(parts, [&](const Part& part, Index first) {
            const Index outputs = part.weight.rows();
            kernels_.round_weights(back ? weights.col_range(first, outputs) : weights.row_range(first, outputs),
                                   part.weight, largest, back);
        });

        const bool scaled = fp8_use_ == Fp8Use::scaled_by_product;
        const Broadcast<float> bound{largest, 0};
        if (scaled) kernels_.map(ScaleOfLargest{}, col_scales, bound);
        kernels_.multiply(out, static_cast<View<const fp8>>(inputs.values), static_cast<View<const fp8>>(weights),
                          {.transpose_b = true, .accumulate = accumulate},
                          scaled ? ResultScales{inputs.scales, col_scales.data} : ResultScales{});
        if (!scaled) kernels_.map(Unscale{}, out, as_input(out), Broadcast<float>{inputs.scales, 1}, bound);
    }

    Runtime& memory_;
    Kernels& kernels_;
    Fp8Use fp8_use_;
    std::optional<WeightBounds> bounds_;
    bool remembers_scales_ = true;
};

}  // namespace graft::gpu
