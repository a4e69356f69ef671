// DoRA's per-output maths: n = ‖W + sBA‖ and g = m / n.
#pragma once

#include <graft/kernels/common/scalar.hpp>

namespace graft::kernels {

/// n, from ‖W‖² and the rest of n², which is `factor` times the second argument.
struct DoraNorm {
    double factor;

    template <Lanes V>
    GRAFT_HOST_DEVICE V operator()(V base, V rest) const {
        const V sum = base + V(factor) * rest;
        // Where the update all but cancels a row, the sum is rounding noise and may be negative.
        const V floor = V(1e-7) * base;
        const V squared = if_above(floor, sum, floor, sum);
        // A row this small has no direction, and dividing by its norm could overflow.
        return if_above(V(1e-30), squared, V(0), sqrt(squared));
    }
};

/// numerator / n, or `otherwise` for a row without a direction.
struct OverNorm {
    double otherwise;

    template <Lanes V>
    GRAFT_HOST_DEVICE V operator()(V numerator, V norm) const {
        return if_above(norm, V(0), numerator / norm, V(otherwise));
    }
};

}  // namespace graft::kernels
