// y = f(x), or y = f(gate) ⊙ up where the input's rows are [gate | up] and so twice as wide as the output's.
#pragma once

#include <graft/kernels/common/activation.hpp>
#include <graft/kernels/cpu/affine.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

template <Activation Kind, std::floating_point T>
void activate(const Team& team, View<T> y, const Affine<T, T>& x) {
    const bool gated = x.raw.cols > y.cols;
    team.for_rows(y.rows, x.raw.cols, [&](Index row) {
        const AffineRow gate{x, row};
        const AffineRow up{x, row, gated ? y.cols : 0};
        for_vectors<T>(y.cols, [=, out = y[row]](auto at) {
            const Simd<T> value = kernels::activate<Kind>(gate(at)).value;
            at.store(out, gated ? value * up(at) : value);
        });
    });
}

template <Activation Kind, std::floating_point T>
void activate_backward(const Team& team, const AffineGradient<T, T>& dx, Input<T> dy, const Affine<T, T>& x) {
    const bool gated = x.raw.cols > dy.cols;
    affine_backward(team, dx, x, [&](Index row) {
        const AffineRow gate{x, row};
        const AffineRow up{x, row, gated ? dy.cols : 0};
        for_vectors<T>(dy.cols, [=, in = dy[row], out = dx.raw[row]](auto at) {
            const auto [value, slope] = kernels::activate<Kind>(gate(at));
            const Simd<T> gradient = at.load(in);
            at.store(out, gated ? gradient * slope * up(at) : gradient * slope);
            if (gated) at.store(out + dy.cols, gradient * value);
        });
        return dx.raw[row];
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
