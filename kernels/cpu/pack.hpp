// Lays a block of a matrix out as the register tile's panels. Decoding happens here, a few rows at a time, so a
// quantized weight never exists in dense form outside the cache.
#pragma once

#include <algorithm>

#include <graft/kernels/cpu/codec.hpp>
#include <graft/kernels/cpu/team.hpp>
#include <graft/kernels/cpu/tile.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// to = fromᵀ. Only the first from.rows columns of `to` are written.
template <std::floating_point T>
void transpose(View<T> to, Input<T> from) {
    constexpr Index width = Simd<T>::width;
    for (Index row = 0; row < from.rows; row += width) {
        const Index rows = std::min(width, from.rows - row);
        Index col = 0;
        for (; rows == width && col + width <= from.cols; col += width) {
            Simd<T>::transpose(from[row] + col, from.stride, to[col] + row, to.stride);
        }
        if (rows == width && from.cols - col > width / 4) {  // as with the factor of a low rank
            const ShortVector<T> rest{col, from.cols - col};
            T square[width][width];
            Simd<T>::transpose([&](int i) { return rest.load(from[row + i]); }, square[0], width);
            for (Index i = 0; i < rest.count; ++i) Simd<T>::load(square[i]).store(to[col + i] + row);
            continue;
        }
        for (; col < from.cols; ++col) {
            for (Index i = row; i < row + rows; ++i) to[col][i] = from[i][col];
        }
    }
}

/// Zeroes each row up to the end of its last vector, which the tile reads though it stores nothing from it.
template <std::floating_point T>
void pad_to_vector(View<T> matrix) {
    const Index padding = round_up(matrix.cols, Simd<T>::width) - matrix.cols;
    if (padding == 0) return;
    for (Index row = 0; row < matrix.rows; ++row) std::fill_n(matrix[row] + matrix.cols, padding, T{0});
}

/// How many rows are decoded at once; the staging memory holds that many rows of a block.
template <std::floating_point T>
inline constexpr Index staged_rows = Simd<T>::width;

inline Panels<float> pack_columns(const Codec<float>& source, Range depth, Range cols, float* packed, float* staging) {
    const auto panels = Panels<float>::packed(packed, depth.count);
    source.for_columns(depth, cols, staging, [&](Index col, NibbleColumns columns) {
        columns.for_pairs([to = packed + panels.offset(col)](Index k, Simd<float> even, Simd<float> odd) {
            even.store(to + 2 * k * Tile<float>::cols);
            odd.store(to + (2 * k + 1) * Tile<float>::cols);
        });
    });
    return panels;
}

/// Packs the block depth × cols of `source`, or of its transpose. Where that is read as NibbleColumns, the depth is
/// whole groups.
template <std::floating_point T>
[[gnu::flatten]] Panels<T> pack(const Codec<T>& source, bool transposed, Range depth, Range cols, T* packed,
                                T* staging) {
    const auto panel_at = [&](Index col) {
        return View<T>{packed + col * depth.count, depth.count, std::min(Tile<T>::cols, cols.count - col),
                       Tile<T>::cols};
    };
    if constexpr (std::same_as<T, float>) {
        if (transposed && source.has_columns()) return pack_columns(source, depth, cols, packed, staging);
    }
    if (transposed) {
        for (Index col = 0; col < cols.count; col += staged_rows<T>) {
            const View<T> room{staging, std::min(staged_rows<T>, cols.count - col), depth.count,
                               round_up(depth.count, Simd<T>::width)};
            const Index within = col % Tile<T>::cols;
            transpose(panel_at(col - within).col_range(within, room.rows),
                      source.read(cols.first + col, depth.first, room));
        }
    } else {
        for (Index k = 0; k < depth.count; k += staged_rows<T>) {
            const View<T> room{staging, std::min(staged_rows<T>, depth.count - k), cols.count,
                               round_up(cols.count, Simd<T>::width)};
            const View<const T> rows = source.read(depth.first + k, cols.first, room);
            const bool more_in_place = source.dense() && depth.first + k + 2 * staged_rows<T> <= source.rows();
            for (Index i = 0; i < rows.rows; ++i) {
                if (more_in_place) prefetch(rows[i + staged_rows<T>], cols.count);
                for (Index col = 0; col < cols.count; col += Tile<T>::cols) {
                    const View<T> panel = panel_at(col);
                    copy_row(panel[k + i], rows[i] + col, panel.cols);
                }
            }
        }
    }
    pad_to_vector(panel_at((cols.count - 1) / Tile<T>::cols * Tile<T>::cols));
    return Panels<T>::packed(packed, depth.count);
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
