// Reading raw ⊙ gain + bias, and giving its gradients, inside another kernel's pass over a row.
#pragma once

#include <algorithm>
#include <array>

#include <graft/kernels/common/arguments.hpp>
#include <graft/kernels/cpu/lanes.hpp>
#include <graft/kernels/cpu/team.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// One row of an Affine, from column `first` on.
template <std::floating_point T>
class AffineRow {
public:
    AffineRow(const Affine<T, T>& affine, Index row, Index first = 0)
        : raw_(affine.raw[row] + first),
          gain_(affine.gain != nullptr ? affine.gain + first : nullptr),
          bias_(affine.bias != nullptr ? affine.bias + first : nullptr) {}

    Simd<T> operator()(auto at) const {
        Simd<T> value = at.load(raw_);
        if (gain_ != nullptr) value = value * at.load(gain_);
        return bias_ != nullptr ? value + at.load(bias_) : value;
    }

private:
    const T* raw_;
    const T* gain_;
    const T* bias_;
};

inline constexpr int max_column_sums = 4;

/// The scratch that for_rows_summing() needs for each thread.
template <std::floating_point T>
Index column_sum_bytes(Index cols) {
    return max_column_sums * round_up(cols, Simd<T>::width) * Index{sizeof(T)};
}

/// Calls body(row, partial) for every row. The body adds to partial[i], and totals[i] receives the sum over all
/// rows, in a fixed order. Where totals[i] is null, so is partial[i].
template <std::floating_point T, std::size_t N, class Body>
requires(N <= max_column_sums) void for_rows_summing(const Team& team, Index rows, Index cols, std::array<T*, N> totals,
                                                     const Body& body) {
    const Index tasks = team.tasks_for(rows * cols);
    const auto partials_of = [&](Index task) {
        std::array<T*, N> partials = totals;
        for (std::size_t i = 0; task > 0 && i < N; ++i) {
            if (totals[i] != nullptr) partials[i] = team.scratch<T>(task) + i * round_up(cols, Simd<T>::width);
        }
        return partials;
    };
    team.run(tasks, [&](Index task, int) {
        const std::array<T*, N> partials = partials_of(task);
        for (T* partial : partials) {
            if (partial != nullptr) std::fill_n(partial, cols, T{0});
        }
        const Range mine = share(rows, task, tasks);
        for (Index row = mine.first; row < mine.end(); ++row) body(row, partials);
    });
    for (Index task = 1; task < tasks; ++task) {
        for (std::size_t i = 0; i < N; ++i) {
            if (totals[i] != nullptr) add_row(totals[i], partials_of(task)[i], cols);
        }
    }
}

/// Turns `dy`, the gradient of a finished row, into that of the raw row, and adds the row's share of the others.
template <std::floating_point T>
void affine_row_backward(const Affine<T, T>& affine, Index row, const T* dy, View<T> d_raw, T* d_gain, T* d_bias) {
    T* const out = d_raw[row];
    const T* const gain = affine.gain;
    if (d_bias != nullptr) add_row(d_bias, dy, d_raw.cols);
    if (d_gain != nullptr) {
        for_vectors<T>(d_raw.cols, [=, raw = affine.raw[row]](auto at) {
            const Simd<T> gradient = at.load(dy);
            at.store(d_gain, fma(gradient, at.load(raw), at.load(d_gain)));
            at.store(out, gradient * at.load(gain));
        });
    } else if (gain != nullptr) {
        for_vectors<T>(d_raw.cols, [=](auto at) { at.store(out, at.load(dy) * at.load(gain)); });
    } else if (out != dy) {
        copy_row(out, dy, d_raw.cols);
    }
}

/// Calls finished_gradient(row), which returns the gradient of that finished row, and passes it on to `out`.
template <std::floating_point T, std::invocable<Index> Body>
void affine_backward(const Team& team, const AffineGradient<T, T>& out, const Affine<T, T>& affine,
                     const Body& finished_gradient) {
    for_rows_summing(team, out.raw.rows, out.raw.cols, std::array{out.gain, out.bias}, [&](Index row, auto sums) {
        affine_row_backward(affine, row, finished_gradient(row), out.raw, sums[0], sums[1]);
    });
}

/// out = residual + raw ⊙ gain + bias, for one row. The residual may be empty.
template <std::floating_point T>
void finish_row(View<T> out, Input<T> residual, const Affine<T, T>& affine, Index row) {
    const T* const before = residual ? residual[row] : nullptr;
    for_vectors<T>(out.cols, [before, to = out[row], value = AffineRow{affine, row}](auto at) {
        at.store(to, before != nullptr ? at.load(before) + value(at) : value(at));
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
