// RMS and layer norm, fused with the residual addition before them.
#pragma once

#include <array>
#include <cmath>

#include <graft/kernels/cpu/affine.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// x̂ = (x − mean) · inverse_deviation. A row is in cache while this is found, so the backward finds it again.
template <std::floating_point T>
struct RowStatistics {
    T mean;
    T inverse_deviation;

    RowStatistics(const T* x, Index cols, const NormWeights<T>& norm)
        : mean(norm.centered ? sum_row(x, cols) / cols : 0) {
        Simd<T> squares(0);
        for_vectors<T>(cols, [&](auto at) {
            const Simd<T> deviation = at.load(x, mean) - Simd<T>(mean);
            squares = fma(deviation, deviation, squares);
        });
        inverse_deviation = 1 / std::sqrt(squares.sum() / cols + static_cast<T>(norm.epsilon));
    }

    Simd<T> normalize(Simd<T> x) const { return (x - Simd<T>(mean)) * Simd<T>(inverse_deviation); }
};

/// normed = norm(sum), where sum = residual + pending. With nothing pending, `sum` is not written.
template <std::floating_point T>
void add_norm(const Team& team, View<T> normed, View<T> sum, Input<T> residual, const Affine<T, T>& pending,
              const NormWeights<T>& norm) {
    team.for_rows(normed.rows, normed.cols, [&](Index row) {
        if (pending.raw) finish_row(sum, residual, pending, row);
        const T* const x = pending.raw ? sum[row] : residual[row];
        const RowStatistics<T> statistics{x, normed.cols, norm};
        for_vectors<T>(normed.cols, [=, y = normed[row]](auto at) {
            const Simd<T> scaled = statistics.normalize(at.load(x)) * at.load(norm.weight);
            at.store(y, norm.bias != nullptr ? scaled + at.load(norm.bias) : scaled);
        });
    });
}

/// With u = dy ⊙ weight: dx = (u − x̂ · mean(u ⊙ x̂) − mean(u)) / deviation, the last term only if centered.
template <std::floating_point T>
void add_norm_backward(const Team& team, const NormGradients<T, T>& d, Input<T> sum, const Affine<T, T>& pending,
                       const NormWeights<T>& norm) {
    using V = Simd<T>;
    const Index cols = sum.cols;
    const std::array totals{d.pending.gain, d.pending.bias, d.weight, d.bias};
    for_rows_summing(team, sum.rows, cols, totals, [&](Index row, auto sums) {
        const auto [d_gain, d_pending_bias, d_weight, d_bias] = sums;
        const T* const x = sum[row];
        const T* const dy = d.normed[row];
        const RowStatistics<T> statistics{x, cols, norm};
        V along(0);
        V total(0);
        for_vectors<T>(cols, [&](auto at) {
            const V u = at.load(dy) * at.load(norm.weight);
            along = fma(u, statistics.normalize(at.load(x)), along);
            total = total + u;
        });
        if (d_bias != nullptr) add_row(d_bias, dy, cols);
        if (d_weight != nullptr) {
            for_vectors<T>(cols, [=, to = d_weight](auto at) {
                at.store(to, fma(at.load(dy), statistics.normalize(at.load(x)), at.load(to)));
            });
        }
        const V mean_along(along.sum() / cols);
        const V mean(norm.centered ? total.sum() / cols : 0);
        const T* const d_sum = d.sum ? d.sum[row] : nullptr;
        for_vectors<T>(cols, [=, dx = d.residual[row]](auto at) {
            const V u = at.load(dy) * at.load(norm.weight) - mean - statistics.normalize(at.load(x)) * mean_along;
            at.store(dx, fma(u, V(statistics.inverse_deviation), d_sum != nullptr ? at.load(d_sum) : V(0)));
        });
        if (d.pending.raw) affine_row_backward(pending, row, d.residual[row], d.pending.raw, d_gain, d_pending_bias);
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
