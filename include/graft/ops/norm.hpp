// sum = residual + pending, and normed = (sum − mean) / √(variance + ε) ⊙ weight + bias, in one pass.
// RMS norm takes the mean to be zero.
#pragma once

#include <graft/ops/projected.hpp>

namespace graft {

struct NormOptions {
    double epsilon = 1e-5;
    bool centered = false;  // layer norm rather than RMS norm
};

template <Backend B>
struct Normed {
    Tensor<B> sum;
    Tensor<B> normed;
};

namespace detail {

template <Backend B>
struct SavedNorm {
    Saved<B, typename B::Compute> sum;
    Saved<B, typename B::Accum> weight, bias;
    NormOptions options;

    NormWeights<typename B::Accum> view() const {
        return {weight.get().view().data, bias.get().view().data, options.epsilon, options.centered};
    }

    Tensor<B> operator()() const {
        const Tensor<B> x = sum.get();
        Tensor<B> normed{x.backend(), x.shape()};
        x.backend().add_norm(normed.write(), {}, x.view(), {}, view());
        return normed;
    }
};

}  // namespace detail

/// `pending` and `bias` may be undefined. Carry on from the returned sum rather than from `residual`: the two
/// gradients of the stream then meet in this op's kernel, not in an addition of their own.
template <Backend B>
Normed<B> add_norm(const Tensor<B>& residual, const Projected<B>& pending, const WideTensor<B>& weight,
                   const WideTensor<B>& bias, NormOptions options) {
    B& backend = backend_of("norm", residual, pending.raw, weight, bias);
    require(weight.shape() == Shape{residual.cols()} && (!bias || bias.shape() == weight.shape()), "norm: a weight of ",
            weight.shape(), ", or its bias, does not fit an input of ", residual.shape());
    if (pending.raw) {
        pending.checked_backend("norm");
        require(pending.raw.shape() == residual.shape(), "norm: cannot add ", pending.raw.shape(), " to ",
                residual.shape());
    }

    Tensor<B> sum = pending.raw ? Tensor<B>{backend, residual.shape()} : residual.detach();
    Tensor<B> normed{backend, residual.shape()};
    const auto sum_room = pending.raw ? sum.write() : View<typename B::Compute>{};
    const detail::SavedNorm<B> saved{keep(sum), keep(weight), keep(bias), options};
    detail::write_operand(normed, detail::NextReader::frozen_product, [&](RoundedView<typename B::Compute> out) {
        backend.add_norm(out, sum_room, residual.view(), pending.view(), saved.view());
    });
    set_recipe(normed, saved);
    if (!tracked(residual, weight, bias) && !pending.is_tracked()) return {sum, normed};

    record(std::tie(sum, normed),
           [&backend, saved, d_residual = Gradient{residual}, d_weight = Gradient{weight}, d_bias = Gradient{bias},
            d_pending = ProjectedGradient{pending}, scaled = static_cast<bool>(pending.gain),
            pending = SavedProjected<B>::for_linear_op(pending)](const Tensor<B>& d_sum, Tensor<B> d_normed) {
               const Tensor<B> x = saved.sum.get();
               if (!d_normed) d_normed = zeros(backend, x.shape());
               const Tensor<B> dx = d_sum ? reuse(d_sum) : Tensor<B>{backend, x.shape()};
               const WideTensor<B> weight_room = d_weight.room();
               const WideTensor<B> bias_room = d_bias.room();
               const Tensor<B> d_raw = !d_pending ? Tensor<B>{} : scaled ? Tensor<B>{backend, x.shape()} : dx;
               d_pending.add(d_raw, [&](auto out) {
                   backend.add_norm_backward({d_normed.view(), d_sum.view(), dx.write(), out, weight_room.write().data,
                                              bias_room.write().data},
                                             x.view(), pending.get().view(), saved.view());
               });
               d_residual.add(dx);
               d_weight.add(weight_room);
               d_bias.add(bias_room);
           });
    return {sum, normed};
}

template <Backend B>
Tensor<B> rms_norm(const Tensor<B>& x, const WideTensor<B>& weight, double epsilon = 1e-5) {
    return add_norm<B>(x, {}, weight, {}, {epsilon, false}).normed;
}

template <Backend B>
Tensor<B> layer_norm(const Tensor<B>& x, const WideTensor<B>& weight, const WideTensor<B>& bias,
                     double epsilon = 1e-5) {
    return add_norm<B>(x, {}, weight, bias, {epsilon, true}).normed;
}

}  // namespace graft
