#pragma once

#include <algorithm>
#include <cstdint>

#include <graft/core/tokens.hpp>
#include <graft/core/view.hpp>
#include <graft/kernels/common/dropout.hpp>
#include <graft/kernels/common/scalar.hpp>
#include <graft/kernels/cpu/lanes.hpp>
#include <graft/kernels/cpu/team.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

template <class In, class T>
concept MapInput = std::convertible_to<In, View<const T>> || std::same_as<In, Broadcast<T>>;

/// out = function(inputs...), element by element. `out` may be one of the inputs.
template <std::floating_point T, class Function, MapInput<T>... Inputs>
void map(const Team& team, Function function, View<T> out, Inputs... inputs) {
    constexpr Index piece = 4096;  // long rows are cut, so that a single one still spreads over the threads
    const Index pieces = ceil_div(out.cols, piece);
    team.for_rows(out.rows * pieces, std::min(piece, out.cols), [&](Index index) {
        const Index row = index / pieces;
        const Index col = index % pieces * piece;
        for_vectors<T>(std::min(piece, out.cols - col), [=](auto at) {
            [[maybe_unused]] const auto load = [&]<class In>(const In& input) {
                if constexpr (std::same_as<In, Broadcast<T>>) {
                    return Simd<T>(input.value[row * input.row_step]);
                } else {
                    return at.load(input[row] + col);
                }
            };
            at.store(out[row] + col, Simd<T>(function(load(inputs)...)));
        });
    });
}

template <std::floating_point T>
T sum(Input<T> values) {
    double total = 0;
    for (Index row = 0; row < values.rows; ++row) total += sum_row(values[row], values.cols);
    return static_cast<T>(total);
}

/// Row i of `out` is row ids[i] of `table`, or its column.
template <std::floating_point T>
void gather(const Team& team, View<T> out, Input<T> table, const Token* ids, Axis axis) {
    team.for_rows(out.rows, out.cols, [&](Index row) {
        if (axis == Axis::rows) return copy_row(out[row], table[ids[row]], out.cols);
        for (Index i = 0; i < out.cols; ++i) out[row][i] = table[i][ids[row]];
    });
}

/// The gradient of gather. Ids may repeat, so threads split the width of `values` and never meet.
template <std::floating_point T>
void scatter_add(const Team& team, View<T> table, Input<T> values, const Token* ids, Axis axis) {
    const Index tasks = team.tasks_for(values.size());
    team.run(tasks, [&](Index task, int) {
        const Range mine = share(values.cols, task, tasks, Simd<T>::width);
        for (Index row = 0; row < values.rows; ++row) {
            if (axis == Axis::rows) {
                add_row(table[ids[row]] + mine.first, values[row] + mine.first, mine.count);
            } else {
                for (Index i = mine.first; i < mine.end(); ++i) table[i][ids[row]] += values[row][i];
            }
        }
    });
}

/// out = mask ⊙ in, or out += that.
template <std::floating_point T>
void dropout(const Team& team, View<T> out, Input<T> in, const std::uint64_t* keys, kernels::DropoutMask mask,
             bool accumulate) {
    team.for_rows(out.rows, out.cols, [&](Index row) {
        for_vectors<T>(out.cols, [=, key = keys[row]](auto at) {
            T factors[Simd<T>::width];
            for (std::uint32_t i = 0; i < Simd<T>::width; ++i) {
                factors[i] = mask.factor<T>(key, static_cast<std::uint32_t>(at.first) + i);
            }
            at.store(out[row],
                     fma(at.load(in[row]), Simd<T>::load(factors), accumulate ? at.load(out[row]) : Simd<T>(0)));
        });
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
