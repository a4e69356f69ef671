// DoRA's gain g = m / ‖W + sBA‖, with one norm for each output and no matrix of W's size:
//
//     ‖W + sBA‖²ᵢ = ‖W‖²ᵢ + 2s · Σₖ Bᵢₖ · (A·Wᵀ + s/2 · A·Aᵀ·Bᵀ)ₖᵢ
#pragma once

#include <graft/kernels/common/dora.hpp>
#include <graft/ops/arithmetic.hpp>
#include <graft/ops/project.hpp>

namespace graft {

/// ‖W‖² for each output.
template <Backend B>
WideTensor<B> squared_norms(const Weight<B>& weight) {
    WideTensor<B> squares{weight.backend(), {weight.outputs()}};
    weight.backend().squared_norms(squares.write().data, weight.codec(),
                                   weight.layout() == Layout::linear ? Axis::rows : Axis::cols);
    return squares;
}

/// ‖W‖ for each output, exactly as adapted_norms() gives it while B is zero.
template <Backend B, Real T>
Tensor<B, T> norms_from_squares(const Tensor<B, T>& squares) {
    return map(kernels::DoraNorm{0}, squares, squares);
}

/// ‖W + sBA‖ for each output. It is a constant under differentiation, as DoRA defines it.
template <Backend B>
WideTensor<B> adapted_norms(const Weight<B>& weight, const WideTensor<B>& weight_squares, const LowRank<B>& term) {
    B& backend = weight.backend();
    term.require_fits(weight);
    const WideTensor<B> rest{backend, {weight.outputs()}};
    if constexpr (HasNormGrowth<B>) {
        if (weight.layout() == Layout::linear &&
            backend.norm_growth(rest.write().data, weight.codec(), term.a.view(), term.b.view(), term.scale)) {
            return map(kernels::DoraNorm{1}, weight_squares, rest);
        }
    }

    const WideTensor<B> inner{backend, {term.rank(), weight.outputs()}};
    const Tensor<B> a = values_as<typename B::Compute>(term.a);
    const typename B::Part frozen{weight.codec()};
    if (weight.layout() == Layout::linear) {
        backend.project(inner.write(), a.view(), {&frozen, 1});
    } else {
        backend.project_back(inner.write(), a.view(), {&frozen, 1});
    }

    const WideTensor<B> gram{backend, {term.rank(), term.rank()}};
    backend.product(gram.write(), term.a.view(), term.a.view(), {.transpose_b = true});
    backend.product(inner.write(), gram.view(), term.b.view(),
                    {.transpose_b = true, .scale = term.scale / 2, .accumulate = true});
    backend.product_diagonal(rest.write().data, term.b.view(), inner.view());
    return map(kernels::DoraNorm{2 * term.scale}, weight_squares, rest);
}

/// magnitude / norms. An output whose norm is zero has no direction to scale, so its gain is 1.
template <Backend B, Real T>
Tensor<B, T> dora_gain(const Tensor<B, T>& magnitude, const Tensor<B, T>& norms) {
    Tensor<B, T> gain = map(kernels::OverNorm{1}, magnitude, norms);
    if (tracked(magnitude)) {
        record(gain, [d_magnitude = Gradient{magnitude}, norms = keep(norms)](const Tensor<B, T>& d_gain) {
            d_magnitude.add(map(kernels::OverNorm{0}, d_gain, norms.get()));
        });
    }
    return gain;
}

}  // namespace graft
