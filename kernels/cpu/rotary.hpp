// Rotary positions: within each of the first `heads` heads, elements j and j + d/2 turn by the row's angle j.
// The columns after those heads, the values, pass through.
#pragma once

#include <graft/kernels/common/dropout.hpp>
#include <graft/kernels/common/rotary.hpp>
#include <graft/kernels/cpu/affine.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

template <std::floating_point T>
void rotary_table(const Team& team, View<T> table, const RowId* rows, const T* frequencies) {
    const Index pairs = table.cols / 2;
    team.for_rows(table.rows, 16 * table.cols, [&](Index row) {  // a sine costs as much as many additions
        for (Index pair = 0; pair < pairs; ++pair) {
            kernels::fill_rotation(table[row], pairs, pair, rows[row].position, frequencies);
        }
    });
}

/// Turns one row forward, or with a `direction` of -1 back.
template <std::floating_point T>
void rotate_row(View<T> y, const Affine<T, T>& x, Input<T> table, Index heads, Index row, T direction) {
    const Index pairs = table.cols / 2;
    for (Index head = 0; head < heads; ++head) {
        const AffineRow first{x, row, head * table.cols};
        const AffineRow second{x, row, head * table.cols + pairs};
        for_vectors<T>(pairs, [=, out = y[row] + head * table.cols, angles = table[row]](auto at) {
            const Simd<T> cosine = at.load(angles);
            const Simd<T> sine = at.load(angles + pairs) * Simd<T>(direction);
            const Simd<T> a = first(at);
            const Simd<T> b = second(at);
            at.store(out, a * cosine - b * sine);
            at.store(out + pairs, b * cosine + a * sine);
        });
    }
    const Index turned = heads * table.cols;
    for_vectors<T>(y.cols - turned,
                   [out = y[row] + turned, rest = AffineRow{x, row, turned}](auto at) { at.store(out, rest(at)); });
}

template <std::floating_point T>
void rotary(const Team& team, View<T> y, const Affine<T, T>& x, Input<T> table, Index heads) {
    team.for_rows(y.rows, y.cols, [&](Index row) { rotate_row<T>(y, x, table, heads, row, 1); });
}

template <std::floating_point T>
void rotary_backward(const Team& team, const AffineGradient<T, T>& dx, Input<T> dy, const Affine<T, T>& x,
                     Input<T> table, Index heads) {
    affine_backward(team, dx, x, [&](Index row) {
        rotate_row<T>(dx.raw, {dy}, table, heads, row, -1);
        return dx.raw[row];
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
