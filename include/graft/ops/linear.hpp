// y = scale · x · wᵀ, with w a tensor of [outputs, inputs].
#pragma once

#include <graft/autograd/record.hpp>
#include <graft/autograd/saved.hpp>

namespace graft {

template <Backend B, Real W>
Tensor<B> linear(const Tensor<B>& x, const Tensor<B, W>& w, double scale = 1) {
    B& backend = backend_of("linear", x, w);
    require(w.shape().rank() == 2 && x.cols() == w.cols(), "linear: cannot apply a weight of ", w.shape(),
            " to an input of ", x.shape());
    Tensor<B> y{backend, x.shape().with_cols(w.rows())};
    backend.product(y.write(), x.view(), w.view(), {.transpose_b = true, .scale = scale});
    if (tracked(x, w)) {
        record(y, [&backend, scale, dx = Gradient{x}, dw = Gradient{w}, x = save_for(w, x),
                   w = save_for(x, w)](const Tensor<B>& dy) {
            if (dx) backend.product(dx.sum(), dy.view(), w.get().view(), {.scale = scale, .accumulate = true});
            if (dw) {
                backend.product(dw.sum(), dy.view(), x.get().view(),
                                {.transpose_a = true, .scale = scale, .accumulate = true});
            }
        });
    }
    return y;
}

}  // namespace graft
