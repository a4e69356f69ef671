#pragma once

#include <graft/ops/norm.hpp>

namespace graft {

/// RMS norm, or layer norm if its options say `centered`.
template <Backend B = Cpu<>>
struct Norm {
    using Device = B;

    WideTensor<B> weight;
    WideTensor<B> bias{};
    NormOptions options{};

    /// Adds what is pending to the residual stream, and normalizes the sum.
    Normed<B> operator()(const Tensor<B>& residual, const Projected<B>& pending) const {
        return add_norm(residual, pending, weight, bias, options);
    }

    Tensor<B> operator()(const Tensor<B>& x) const { return (*this)(x, {}).normed; }

    void visit(auto&& member) {
        member("weight", weight);
        member("bias", bias);
    }
};

}  // namespace graft
