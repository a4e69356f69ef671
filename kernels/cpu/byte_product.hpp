// A frozen product on integer instructions. The weight is decoded and packed as for an exact product, and then
// rounded to bytes, so this works from any storage and in both directions.
#pragma once

#include <algorithm>

#include <graft/kernels/cpu/pack.hpp>
#include <graft/kernels/cpu/quantize_operands.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// One whole tile. The registers hold one group's integer sums, and c itself the running totals.
template <int Vectors>
[[gnu::noinline]] void multiply_whole_byte_tile(float* c, Index c_stride, View<const RowGroup> a, const PanelGroup* b,
                                                Write write) {
    using V = Simd<float>;
    constexpr int rows = Tile<float>::rows;
    for (Index group = 0; group < a.cols; ++group, ++b, write = Write::add) {
        Words sums[rows][Vectors];
        const RowGroup* a_row[rows];
#pragma GCC unroll 8
        for (int i = 0; i < rows; ++i) {
            a_row[i] = a[std::min<Index>(i, a.rows - 1)] + group;
#pragma GCC unroll 4
            for (int j = 0; j < Vectors; ++j) sums[i][j] = repeat_word(&a_row[i]->correction);
        }
#pragma GCC unroll 1
        for (Index k = 0; k < byte_group / 4; ++k) {
            Words b_words[Vectors];
#pragma GCC unroll 4
            for (int j = 0; j < Vectors; ++j) b_words[j] = load_bits<Words>(b->words[k] + j * V::width);
#pragma GCC unroll 8
            for (int i = 0; i < rows; ++i) {
                const Words a_word = repeat_word(a_row[i]->codes + 4 * k);
#pragma GCC unroll 4
                for (int j = 0; j < Vectors; ++j) sums[i][j] = ByteDot::add(sums[i][j], a_word, b_words[j]);
            }
        }
#pragma GCC unroll 8
        for (int i = 0; i < rows; ++i) {
            const V a_scale(a_row[i]->scale);
#pragma GCC unroll 4
            for (int j = 0; j < Vectors; ++j) {
                float* const place = c + i * c_stride + j * V::width;
                fma(to_floats(sums[i][j]) * V::load(b->scales + j * V::width), a_scale,
                    write == Write::add ? V::load(place) : V(0))
                    .store(place);
            }
        }
    }
}

/// Picks the narrowest tile that covers c.
template <int Vectors>
void multiply_byte_tile(View<float> c, View<const RowGroup> a, const PanelGroup* b, Write write) {
    constexpr Index cols = Index{Vectors} * Simd<float>::width;
    if constexpr (Vectors > 1) {
        if (c.cols <= cols - Simd<float>::width) return multiply_byte_tile<Vectors - 1>(c, a, b, write);
    }
    if (c.rows == Tile<float>::rows && c.cols == cols) {
        for (Index i = 0; i < c.rows; ++i) {
            for (Index col = 0; col < cols; col += Simd<float>::width) __builtin_prefetch(c[i] + col, 1);
        }
        return multiply_whole_byte_tile<Vectors>(c.data, c.stride, a, b, write);
    }
    // Starting from c's own values keeps the order of the sums, and so the result, the same as in a whole tile.
    float room[Tile<float>::rows][cols]{};
    const View<float> edge{room[0], c.rows, c.cols, cols};
    if (write == Write::add) write_rows(edge, c, Write::replace);
    multiply_whole_byte_tile<Vectors>(edge.data, cols, a, b, write);
    write_rows(c, edge, Write::replace);
}

/// Lays out one thread's scratch, for blocks of at most `Cols` columns.
template <Index Cols>
struct ByteScratch {
    static constexpr Index packed_depth = 3 * byte_group;
    static constexpr Index groups = Simd<float>::width == 16 ? 24 : 10;  // what stays in the second-level cache

    PanelGroup panels[Cols / Tile<float>::cols * groups];
    float packed[packed_depth * Cols];
    float staging[staged_rows<float> * std::max(packed_depth, Cols)];
};

/// Fills room.panels with some groups of op(b)[:, cols].
template <Index Cols>
void pack_bytes(const Codec<float>& b, bool transposed, Range groups, Range cols, ByteScratch<Cols>& room) {
    constexpr Index panel_cols = Tile<float>::cols;
    const auto panel = [&](Index col) { return room.panels + col / panel_cols * groups.count; };
    const Index start = groups.first * byte_group;
    const Index end = std::min(groups.end() * byte_group, transposed ? b.cols() : b.rows());
    if (transposed && b.has_columns()) {
        return b.for_columns({start, end - start}, cols, room.packed, [&](Index col, NibbleColumns columns) {
            columns.round_to_bytes(panel(col), col % panel_cols);
        });
    }
    for (Index first = start; first < end; first += room.packed_depth) {
        const Panels<float> packed =
            pack(b, transposed, {first, std::min(room.packed_depth, end - first)}, cols, room.packed, room.staging);
        for (Index col = 0; col < cols.count; col += panel_cols) {
            for (Index k = 0; k < packed.depth; k += byte_group) {
                quantize_panel(
                    panel(col)[(first + k - start) / byte_group],
                    {packed.data + packed.offset(col) + k * panel_cols, std::min(byte_group, packed.depth - k),
                     std::min(panel_cols, cols.count - col), panel_cols});
            }
        }
    }
}

/// c = a · op(b)[:, cols], or c += that.
template <Index Cols>
void multiply_bytes(View<float> c, View<const RowGroup> a, const Codec<float>& b, bool transposed, Range cols,
                    Write write, ByteScratch<Cols>& room) {
    constexpr Index panel_cols = Tile<float>::cols;
    const Index blocks = ceil_div(a.cols, room.groups);
    for (Index block = 0; block < blocks; ++block, write = Write::add) {
        const Range groups = share(a.cols, block, blocks);
        pack_bytes(b, transposed, groups, cols, room);
        for (Index row = 0; row < c.rows; row += Tile<float>::rows) {
            const Index rows = std::min<Index>(Tile<float>::rows, c.rows - row);
            for (Index col = 0; col < cols.count; col += panel_cols) {
                multiply_byte_tile<Tile<float>::vectors>(
                    c.row_range(row, rows).col_range(col, std::min(panel_cols, cols.count - col)),
                    a.row_range(row, rows).col_range(groups.first, groups.count),
                    room.panels + col / panel_cols * groups.count, write);
            }
        }
    }
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
