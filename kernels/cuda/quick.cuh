// A float whose quotients and functions take the GPU's approximate instructions. Its errors, about 1e-6, are lost in
// rounding to bf16, and the exact forms would make an activation slower than its memory.
#pragma once

#include <numbers>
#include <type_traits>

#include <graft/kernels/cuda/ptx.cuh>

namespace graft::gpu {

class Quick {
public:
    template <class Number>
    requires std::is_arithmetic_v<Number> __device__ explicit Quick(Number value) : value_(static_cast<float>(value)) {}

    __device__ explicit operator float() const { return value_; }

    __device__ Quick operator-() const { return Quick{-value_}; }
    __device__ Quick operator+(Quick other) const { return Quick{value_ + other.value_}; }
    __device__ Quick operator-(Quick other) const { return Quick{value_ - other.value_}; }
    __device__ Quick operator*(Quick other) const { return Quick{value_ * other.value_}; }
    __device__ Quick operator/(Quick other) const { return Quick{value_ * fast_reciprocal(other.value_)}; }

    __device__ friend Quick exp(Quick x) { return Quick{fast_exp2(x.value_ * std::numbers::log2e_v<float>)}; }
    __device__ friend Quick tanh(Quick x) { return Quick{tanhf(x.value_)}; }

    /// Abramowitz and Stegun's formula 7.1.26.
    __device__ friend Quick erf(Quick x) {
        const float t = fast_reciprocal(1 + 0.3275911F * fabsf(x.value_));
        const float series =
            t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
        return Quick{copysignf(1 - series * exp(-x * x).value_, x.value_)};
    }

    __device__ friend Quick if_above(Quick value, Quick bound, Quick above, Quick otherwise) {
        return value.value_ > bound.value_ ? above : otherwise;
    }

private:
    float value_;
};

}  // namespace graft::gpu
