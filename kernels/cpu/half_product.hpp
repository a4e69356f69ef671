// A frozen product on bf16 instructions. The weight is decoded and packed as for an exact product, and each two steps
// in depth are then rounded into one, so this works from any storage and in both directions.
#pragma once

#include <algorithm>

#include <graft/kernels/cpu/pack.hpp>
#include <graft/kernels/cpu/simd_halves.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// Depth is padded with zeros to a multiple of this, and a shallower product stays exact.
inline constexpr Index half_grain = 2 * MatrixUnit::depth;

/// The pairs in a row of this depth.
inline Index pairs_in(Index depth) { return round_up(depth, half_grain) / 2; }

/// `pairs` must have room for MatrixUnit::size rows more, which are read and have no effect.
template <std::same_as<float> T>
void round_rows(const Team& team, View<T> pairs, Input<T> a) {
    using V = Simd<T>;
    team.for_rows(a.rows, a.cols, [&](Index row) {
        const auto load = [&](Index col) {
            const Index count = a.cols - col;
            return count >= V::width ? V::load(a[row] + col) : count > 0 ? V::load_first(a[row] + col, count) : V(0);
        };
        for (Index col = 0; col < pairs.cols; col += V::width)
            HalfDot::narrow(load(2 * col), load(2 * col + V::width)).store(pairs[row] + col);
    });
}

/// In place: each panel's pairs take the first half of its room.
template <std::same_as<float> T>
Panels<T> pair_steps(T* packed, Index depth, Index cols) {
    using V = Simd<T>;
    Panels<T> panels = Panels<T>::packed(packed, depth);
    panels.depth = pairs_in(depth);
    for (Index first = 0; first < cols; first += Tile<T>::cols) {
        const View<T> panel{packed + first * depth, depth, std::min(Tile<T>::cols, cols - first), Tile<T>::cols};
        for (Index k = 0; k < panels.depth; ++k) {
            for (Index col = 0; col < panel.cols; col += V::width) {
                const auto load = [&](Index step) { return step < depth ? V::load(panel[step] + col) : V(0); };
                HalfDot::pair(load(2 * k), load(2 * k + 1)).store(panel[k] + col);
            }
        }
    }
    return panels;
}

/// As pack(), but in pairs.
template <std::same_as<float> T>
Panels<T> pack_pairs(const Codec<T>& source, bool transposed, Range depth, Range cols, T* packed, T* staging) {
    if (!transposed || !source.has_columns()) {
        pack(source, transposed, depth, cols, packed, staging);
        return pair_steps(packed, depth.count, cols.count);
    }
    const Panels<T> panels = Panels<T>::packed(packed, depth.count / 2);
    source.for_columns(depth, cols, staging, [&](Index col, NibbleColumns columns) {
        columns.for_pairs([to = packed + panels.offset(col)](Index k, Simd<T> even, Simd<T> odd) {
            HalfDot::pair(even, odd).store(to + k * Tile<T>::cols);
        });
    });
    return panels;
}

/// c = a · b, or c += that, where both hold pairs.
template <std::same_as<float> T>
void multiply_pairs(View<T> c, Input<T> a, Panels<T> b, Write write) {
    if constexpr (MatrixUnit::available) {
        constexpr Index size = MatrixUnit::size;
        const auto b_from = [&](Index col) { return b.data + b.offset(col); };
        [[maybe_unused]] const MatrixUnit unit;
        alignas(64) T sums[size][size];
        for (Index row = 0; row < c.rows; row += size) {
            for (Index col = 0; col < c.cols; col += size) {
                const View<T> part =
                    c.row_range(row, std::min(size, c.rows - row)).col_range(col, std::min(size, c.cols - col));
                MatrixUnit::multiply(sums, a.row_range(row, size), b_from(col),
                                     b_from(part.cols > size / 2 ? col + size / 2 : col), b.depth_step);
                write_rows<T>(part, {sums[0], part.rows, part.cols, size}, write);
            }
        }
    } else {
        multiply_block<T, HalfDot>(c, Strided<T>::of(a), b, write);
    }
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
