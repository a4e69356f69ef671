// The plain structs that cross the backend seam. Every pointer in them is to the backend's memory.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <graft/core/numbers.hpp>
#include <graft/core/view.hpp>
#include <graft/kernels/common/dropout.hpp>

namespace graft {

/// out = scale · op(a) · op(b), or out += that.
struct ProductOptions {
    bool transpose_a = false;
    bool transpose_b = false;
    double scale = 1;
    bool accumulate = false;
};

/// A matrix, and a copy of it in the form that the backend's frozen products read; null if there is none. A kernel
/// that writes the one fills the other.
template <class T>
requires Real<std::remove_const_t<T>>
struct RoundedView : View<T> {
    RoundedView() = default;
    template <std::convertible_to<View<T>> Values>
    RoundedView(const Values& values, std::byte* copy = nullptr) : View<T>(values), rounded(copy) {}

    std::byte* rounded = nullptr;
};

/// A projection's result before its last step, raw ⊙ gain + bias, which the next kernel applies as it reads.
/// gain and bias have one entry a column, and either may be null.
template <Real T, std::floating_point Accum>
struct Affine {
    View<const T> raw;
    const Accum* gain = nullptr;
    const Accum* bias = nullptr;
};

/// Where the gradients of an Affine's parts are written; gain and bias may be null. Only a gain's gradient
/// reads the Affine's raw values.
template <Real T, std::floating_point Accum>
struct AffineGradient {
    RoundedView<T> raw;
    Accum* gain = nullptr;
    Accum* bias = nullptr;
};

/// RMS norm, or layer norm if `centered`. The bias may be null.
template <std::floating_point Accum>
struct NormWeights {
    const Accum* weight;
    const Accum* bias;
    double epsilon;
    bool centered;
};

/// The gradients of y = norm(sum), where sum = residual + pending.
template <Real T, std::floating_point Accum>
struct NormGradients {
    View<const T> normed;              // given
    View<const T> sum;                 // given, or empty
    View<T> residual;                  // written; may be the memory of `sum`
    AffineGradient<T, Accum> pending;  // written unless empty; without a gain, raw is the memory of `residual`
    Accum* weight = nullptr;           // written unless null
    Accum* bias = nullptr;             // written unless null
};

/// A mask, by the key of each row. Null keys drop nothing.
struct RowDropout {
    const std::uint64_t* keys = nullptr;
    kernels::DropoutMask mask{0};

    GRAFT_HOST_DEVICE explicit operator bool() const { return keys != nullptr; }
};

/// A weight's version, address and size: equal only for the same stored values, so that a backend may remember things
/// about them. It is zeros where they can change unseen.
using WeightStamp = std::array<std::uint64_t, 3>;

/// One of several projections of the same input, whose results lie side by side.
///   project:       y  =   x · Wᵀ + scale · low · factorᵀ   (factor is B)
///   project_back:  dx = Σ dy · W + scale · dropout(low · factor)   (factor is A)
/// `low` is empty where there is no low-rank term.
template <std::semiregular Codec, Real T, std::floating_point Accum>
struct ProjectionPart {
    Codec weight;
    View<const T> low{};
    View<const Accum> factor{};
    double scale = 1;
    bool frozen = false;   // a backend may run the product with W in 8 bits, if it was asked to
    RowDropout dropout{};  // for project_back alone
    WeightStamp stamp{};
};

/// One side of a low-rank term: its input x with A, or its result's gradient dy with B. Written for B, and with A
/// transposed,
///   narrowed  = scale · dropout(wide) · factor
///   gradient += scale · dropout(wide)ᵀ · other
/// where either result may be empty.
template <Real T, std::floating_point Accum>
struct RankSide {
    bool is_input = false;
    View<const T> wide{};
    RowDropout dropout{};
    double scale = 1;
    View<const Accum> factor{};
    View<T> narrowed{};
    View<const T> other{};  // what the other side was narrowed to
    View<Accum> gradient{};
};

struct AttentionShape {
    Index heads;
    Index kv_heads;
    Index head_dim;
    double scale;
    bool causal = true;
    Index window = 0;  // query i sees keys i - window < j; 0 is unlimited

    GRAFT_HOST_DEVICE Index query_cols() const { return heads * head_dim; }
    GRAFT_HOST_DEVICE Index key_cols() const { return kv_heads * head_dim; }
    GRAFT_HOST_DEVICE Index fused_cols() const { return query_cols() + 2 * key_cols(); }
};

/// Examples of unequal length, laid end to end: example i owns rows offsets[i] to offsets[i + 1].
struct Sequences {
    const std::int32_t* offsets;
    Index count;
    Index longest;
    Index past = 0;  // keys that precede the first query; only with a single sequence
    /// The probability of query i, head h and the key at position j is dropped as column j · heads + h of row i is.
    RowDropout dropout{};
};

template <class T>
requires Real<std::remove_const_t<T>>
struct Qkv {
    View<T> q, k, v;

    /// The parts of a matrix whose rows are [q | k | v].
    static Qkv split(View<T> fused, const AttentionShape& shape) {
        const Index keys = shape.key_cols();
        return {fused.col_range(0, shape.query_cols()), fused.col_range(shape.query_cols(), keys),
                fused.col_range(shape.query_cols() + keys, keys)};
    }
};

}  // namespace graft
