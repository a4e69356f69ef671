// The seam between graft and a device. Everything above it is written once, for all backends.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>

#include <graft/backend/runtime.hpp>
#include <graft/core/devices.hpp>
#include <graft/core/tokens.hpp>
#include <graft/kernels/common/activation.hpp>
#include <graft/kernels/common/arguments.hpp>
#include <graft/kernels/common/arithmetic.hpp>
#include <graft/kernels/common/dropout.hpp>
#include <graft/kernels/common/update.hpp>
#include <graft/quant/dense.hpp>
#include <graft/quant/four_bit.hpp>
#include <graft/quant/storage.hpp>

namespace graft {

/// Moving bytes, and element-wise arithmetic.
template <class B, class T = typename B::Compute, class Accum = typename B::Accum>
concept HasBasicOperations = requires(B& backend, View<T> out, View<const T> in, Accum* vector, const Token* ids) {
    backend.upload(out, in);    // from host memory, which may be reused as soon as this returns
    backend.download(out, in);  // to host memory; waits for the values
    backend.copy(out, in);
    backend.zero(out);
    backend.synchronize();
    backend.map(kernels::Plus{}, out, in, Broadcast<Accum>{});  // computed in Accum, whatever the views hold
    backend.sum(vector, in);
    backend.gather(out, in, ids, Axis::rows);  // row i of `out` is row, or column, ids[i]
    backend.scatter_add(out, in, ids, Axis::rows);
};

/// Stored weights, which a Codec reads with their type erased, and products.
template <class B, class T = typename B::Compute, class Accum = typename B::Accum>
concept HasProducts = requires(B& backend, View<T> out, View<const T> in, View<const Accum> wide, Accum* vector,
                               float* floats, Index n, std::byte* memory, typename B::Codec codec,
                               std::span<const typename B::Part> parts, std::span<const RankSide<T, Accum>> sides,
                               const Token* ids) {
    backend.template encode<NF4>(NF4::View{}, n, n, n, floats, floats);  // group, first, count, values, scales
    backend.template encode_scales<NF4>(NF4::View{}, floats, n);
    { B::template codec<NF4>(memory, n, n) } -> std::same_as<typename B::Codec>;
    { B::codec(wide) } -> std::same_as<typename B::Codec>;
    backend.decode(out, codec, ids);  // the rows `ids`, or all if null
    backend.squared_norms(vector, codec, Axis::rows);
    backend.product(out, in, wide, ProductOptions{});
    backend.product_diagonal(vector, wide, wide);
    backend.project(out, in, parts);
    backend.project_back(out, in, parts);
    backend.reduce_rank(out, sides);  // which have one input, and whose narrowed results make up `out`
    backend.factor_backward(sides);
};

/// The fused passes of a transformer block, its loss and its update.
template <class B, class T = typename B::Compute, class Accum = typename B::Accum>
concept HasLayers = requires(B& backend, View<T> out, View<const T> in, View<Accum> wide, Accum* vector,
                             Affine<T, Accum> x, AffineGradient<T, Accum> dx, NormWeights<Accum> norm, Qkv<const T> qkv,
                             AttentionShape shape, Sequences sequences, View<std::uint64_t> keys, const RowId* rows,
                             const Token* labels, UpdateState* state, Index n) {
    backend.finish(out, in, x);  // residual, which may be empty, + x
    backend.finish_backward(dx, in, x);
    backend.add_norm(out, out, in, x, norm);
    backend.add_norm_backward(NormGradients<T, Accum>{}, in, x, norm);
    backend.activate(out, x, Activation::silu);
    backend.activate_backward(dx, in, x, Activation::silu);
    backend.rotary_table(wide, rows, vector);
    backend.rotary(out, x, wide, n);
    backend.rotary_backward(dx, in, x, wide, n);
    backend.attention(out, wide, qkv, shape, sequences);
    backend.attention_backward(Qkv<T>{}, in, in, wide, qkv, shape, sequences);
    backend.dropout_keys(keys, std::uint64_t{}, rows);
    backend.dropout(out, in, RowDropout{}, true);
    backend.cross_entropy(vector, out, in, labels, vector);
    backend.begin_update(state, wide, 1.0, Schedule{});
    backend.update(kernels::SgdRule{}, View<const Segment<Accum>>{}, vector, wide, state);
    { backend.loss_chunk_bytes } -> std::convertible_to<Index>;
};

/// An object that owns a device's memory and runs its kernels. It does not move, and outlives its tensors.
/// Activations are B::Compute; parameters, their gradients, gains, losses and reductions are B::Accum.
template <class B>
concept Backend = std::derived_from<B, Runtime> && HasBasicOperations<B> && HasProducts<B> && HasLayers<B>;

/// A backend with one kernel for ‖W + scale · b · a‖² − ‖W‖² by row. It returns false for sizes that this does not
/// serve.
template <class B>
concept HasNormGrowth = Backend<B> &&
    requires(B& backend, typename B::Accum* out, typename B::Codec weight, View<const typename B::Accum> factor) {
    { backend.norm_growth(out, weight, factor, factor, 1.0) } -> std::same_as<bool>;
};

/// A backend whose add_norm(), activate() and gradients of an Affine can fill a RoundedView, and whose projections
/// can read one. rounded_bytes() is the room that the copy takes, or 0 if no product could use it.
template <class B>
concept RoundsOperands = Backend<B> && requires(const B& backend, View<const typename B::Compute> values) {
    { backend.rounded_bytes(values) } -> std::same_as<Index>;
};

/// A backend that only counts, for which values need be neither made nor read.
template <class B>
concept HoldsNoValues = Backend<B> && !B::holds_values;

}  // namespace graft
