// The vocabulary of per-element maths, for one value. kernels/cpu/simd.hpp gives the same for a vector of them, so
// that each formula is written once and runs on both devices.
#pragma once

#include <cmath>
#include <concepts>

#include <graft/core/config.hpp>

namespace graft {

/// A floating-point number or a vector of them.
template <class V>
concept Lanes = requires(V v) {
    V(0.5);
    { -(v + v) * v / (v - v) } -> std::same_as<V>;
};

/// One value in the backend's memory, standing for a whole matrix of it; or with a `row_step`, one for each row.
template <class T>
requires std::is_trivially_copyable_v<T>
struct Broadcast {
    const T* value;
    Index row_step = 0;
};

namespace kernels {

using std::erf;
using std::exp;
using std::sqrt;
using std::tanh;

/// value > bound ? above : otherwise
template <std::floating_point T>
GRAFT_HOST_DEVICE T if_above(T value, T bound, T above, T otherwise) {
    return value > bound ? above : otherwise;
}

}  // namespace kernels
}  // namespace graft
