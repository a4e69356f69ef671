// Whole-matrix passes over a stored weight: encoding it, decoding it and measuring it.
#pragma once

#include <algorithm>

#include <graft/core/tokens.hpp>
#include <graft/kernels/cpu/codec.hpp>
#include <graft/kernels/cpu/lanes.hpp>
#include <graft/kernels/cpu/team.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// Encodes `count` values from element `first` on, which starts a group. A nested storage's scales go to `scales`.
template <StoragePolicy S, std::floating_point In>
void encode(const Team& team, typename S::View view, Index group, Index first, Index count, const In* values,
            float* scales) {
    team.for_rows(ceil_div(count, group), group, [&](Index index) {
        const Index start = index * group;
        const auto encode_group = [&] {
            return view.encode(first + start, std::min(group, count - start), values + start);
        };
        if constexpr (NestedStorage<S>) {
            scales[first / group + index] = encode_group();
        } else {
            encode_group();
        }
    });
}

template <NestedStorage S>
void encode_scales(const Team& team, typename S::View view, const float* scales, Index count) {
    double total = 0;
    for (Index i = 0; i < count; ++i) total += scales[i];
    const auto mean = static_cast<float>(total / count);
    team.for_rows(ceil_div(count, S::scale_run), S::scale_run, [&](Index run) {
        const Index first = run * S::scale_run;
        view.encode_scales(first, std::min<Index>(S::scale_run, count - first), scales + first, mean);
    });
}

/// Row i of `out` is row ids[i] of the weight, or row i without ids.
template <std::floating_point T>
void decode_rows(const Team& team, View<T> out, const Codec<T>& weight, const Token* ids) {
    team.for_rows(out.rows, out.cols,
                  [&](Index row) { weight.decode(ids != nullptr ? ids[row] : row, 0, out.row_range(row, 1)); });
}

/// The sum of squares of each row, or of each column.
template <std::floating_point T>
void squared_norms(const Team& team, T* out, const Codec<T>& weight, Axis each) {
    constexpr Index strip = 512;
    const auto read = [&](Index row, Index col, T* room) {
        return weight.read(row, col, {room, 1, std::min(strip, weight.cols() - col), strip});
    };
    if (each == Axis::rows) {
        team.for_rows(weight.rows(), weight.cols(), [&](Index row) {
            T room[strip];
            out[row] = 0;
            for (Index col = 0; col < weight.cols(); col += strip) {
                const View<const T> values = read(row, col, room);
                out[row] += dot(values.data, values.data, values.cols);
            }
        });
        return;
    }
    team.run(ceil_div(weight.cols(), strip), [&](Index task, int) {
        T room[strip];
        double totals[strip]{};  // a vocabulary is long enough for float sums to drift
        const Index cols = std::min(strip, weight.cols() - task * strip);
        for (Index row = 0; row < weight.rows(); ++row) {
            const T* values = read(row, task * strip, room).data;
            for (Index i = 0; i < cols; ++i) totals[i] += double{values[i]} * values[i];
        }
        std::copy_n(totals, cols, out + task * strip);
    });
}

/// out[i] = Σₖ a[i][k] · b[k][i]
template <std::floating_point T>
void product_diagonal(const Team& team, T* out, Input<T> a, Input<T> b) {
    constexpr Index width = Simd<T>::width;
    team.for_rows(ceil_div(a.rows, width), width * a.cols, [&](Index strip) {
        const Index first = strip * width;
        const bool whole = first + width <= a.rows;
        Simd<T> totals(0);
        Index k = 0;
        for (; whole && k + width <= a.cols; k += width) {
            T square[width][width];
            Simd<T>::transpose(a[first] + k, a.stride, square[0], width);
            for (Index j = 0; j < width; ++j) {
                totals = fma(Simd<T>::load(square[j]), Simd<T>::load(b[k + j] + first), totals);
            }
        }
        T lanes[width];
        totals.store(lanes);
        for (Index i = first; i < std::min(first + width, a.rows); ++i) {
            out[i] = lanes[i - first];
            for (Index rest = k; rest < a.cols; ++rest) out[i] += a[i][rest] * b[rest][i];
        }
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
