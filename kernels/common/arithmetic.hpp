// Element-wise functions for a backend's map().
#pragma once

#include <graft/kernels/common/scalar.hpp>

namespace graft::kernels {

struct Identity {
    template <Lanes V>
    GRAFT_HOST_DEVICE V operator()(V x) const {
        return x;
    }
};

struct Fill {
    double value;
    GRAFT_HOST_DEVICE double operator()() const { return value; }
};

struct Plus {
    template <Lanes V>
    GRAFT_HOST_DEVICE V operator()(V a, V b) const {
        return a + b;
    }
};

struct Minus {
    template <Lanes V>
    GRAFT_HOST_DEVICE V operator()(V a, V b) const {
        return a - b;
    }
};

struct Times {
    template <Lanes V>
    GRAFT_HOST_DEVICE V operator()(V a, V b) const {
        return a * b;
    }
};

struct Scale {
    double factor;
    template <Lanes V>
    GRAFT_HOST_DEVICE V operator()(V x) const {
        return V(factor) * x;
    }
};

}  // namespace graft::kernels
