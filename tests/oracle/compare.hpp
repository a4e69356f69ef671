// How far apart two lists of numbers are.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <graft/autograd/tensor.hpp>

namespace graft::test {

using Numbers = std::vector<double>;

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

template <Backend B, Real T>
Numbers numbers(const Tensor<B, T>& tensor) {
    const std::vector<T> values = tensor.to_vector();
    return {values.begin(), values.end()};
}

/// ‖actual − expected‖ / ‖expected‖. A NaN on either side, or unequal lengths, fail every `<`.
inline double relative_error(const Numbers& actual, const Numbers& expected) {
    if (actual.size() != expected.size()) return infinity;
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
        error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
        size += expected[i] * expected[i];
    }
    return error == 0 ? 0 : std::sqrt(error / size);
}

template <Backend B, Real T>
double relative_error(const Tensor<B, T>& actual, const Tensor<B, T>& expected) {
    return actual.shape() == expected.shape() ? relative_error(numbers(actual), numbers(expected)) : infinity;
}

inline bool all_finite(const Numbers& values) {
    return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

}  // namespace graft::test
