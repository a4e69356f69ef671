#pragma once

#include <graft/kernels/common/scalar.hpp>

namespace graft {

enum class Activation { relu, silu, gelu, gelu_tanh, tanh };

namespace kernels {

template <Lanes V>
struct Activated {
    V value;
    V slope;
};

template <Lanes V>
GRAFT_HOST_DEVICE V sigmoid(V x) {
    return V(1) / (V(1) + exp(-x));
}

/// The function and its derivative at x. They share most of their work, and the compiler drops an unused one.
template <Activation Kind, Lanes V>
GRAFT_HOST_DEVICE Activated<V> activate(V x) {
    if constexpr (Kind == Activation::relu) {
        return {if_above(-x, V(0), V(0), x), if_above(x, V(0), V(1), V(0))};
    } else if constexpr (Kind == Activation::silu) {
        const V gate = sigmoid(x);
        return {x * gate, gate * (V(1) + x * (V(1) - gate))};
    } else if constexpr (Kind == Activation::gelu) {
        const V below = V(0.5) + V(0.5) * erf(x * V(0.7071067811865476));  // the normal distribution function
        return {x * below, below + x * V(0.3989422804014327) * exp(V(-0.5) * x * x)};
    } else if constexpr (Kind == Activation::gelu_tanh) {
        constexpr double linear = 1.5957691216057308;  // (1 + tanh u) / 2 is sigmoid 2u, so this is 2√(2/π)
        constexpr double cubic = linear * 0.044715;
        const V gate = sigmoid(x * (V(linear) + V(cubic) * x * x));
        return {x * gate, gate * (V(1) + x * (V(1) - gate) * (V(linear) + V(3 * cubic) * x * x))};
    } else {
        const V value = tanh(x);
        return {value, V(1) - value * value};
    }
}

/// Calls use.operator()<Kind>() for the kind chosen at run time, which keeps the choice out of inner loops.
template <class Use>
void with_activation(Activation kind, Use use) {
    switch (kind) {
        case Activation::relu: return use.template operator()<Activation::relu>();
        case Activation::silu: return use.template operator()<Activation::silu>();
        case Activation::gelu: return use.template operator()<Activation::gelu>();
        case Activation::gelu_tanh: return use.template operator()<Activation::gelu_tanh>();
        case Activation::tanh: return use.template operator()<Activation::tanh>();
    }
}

}  // namespace kernels
}  // namespace graft
