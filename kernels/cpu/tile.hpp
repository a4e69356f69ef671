// The register tile under every product on the CPU: frozen weights, rank-sized factors and attention.
//
// c += a · b, where elements of a are broadcast straight from where they lie, with any strides, and rows of b are
// loaded as vectors. So only b ever needs packing.
#pragma once

#include <algorithm>

#include <graft/core/view.hpp>
#include <graft/kernels/cpu/lanes.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// The tile's sums fill three quarters of the registers; the rest hold a row of b and an element of a.
template <std::floating_point T>
struct Tile {
    static constexpr int rows = Simd<T>::registers == 32 ? 8 : 6;
    static constexpr int vectors = Simd<T>::registers == 32 ? 3 : 2;
    static constexpr Index cols = Index{vectors} * Simd<T>::width;
};

/// The left operand: element (row, k) is data[row * row_step + k * depth_step].
template <std::floating_point T>
struct Strided {
    const T* data;
    Index row_step;
    Index depth_step;

    static Strided of(View<const T> matrix) { return {matrix.data, matrix.stride, 1}; }
    static Strided transposed(View<const T> matrix) { return {matrix.data, 1, matrix.stride}; }

    Strided from(Index row, Index k) const { return {data + row * row_step + k * depth_step, row_step, depth_step}; }
};

/// The right operand, as panels of Tile::cols columns. Its rows must be readable to the end of their last vector.
template <std::floating_point T>
struct Panels {
    const T* data;
    Index depth;
    Index depth_step;
    Index panel_step;

    /// Panel after panel, each contiguous.
    static Panels packed(const T* data, Index depth) { return {data, depth, Tile<T>::cols, depth * Tile<T>::cols}; }
    static Panels of(View<const T> matrix) { return {matrix.data, matrix.rows, matrix.stride, Tile<T>::cols}; }

    /// Where a column starts.
    Index offset(Index col) const { return col / Tile<T>::cols * panel_step + col % Tile<T>::cols; }
};

enum class Write { replace, add };

template <std::floating_point T>
void write_rows(View<T> to, Input<T> from, Write write) {
    for (Index i = 0; i < to.rows; ++i) (write == Write::add ? add_row<T> : copy_row<T>)(to[i], from[i], to.cols);
}

/// What a step in depth does.
struct ExactDot {
    template <std::floating_point T>
    static Simd<T> add(Simd<T> sums, Simd<T> a, Simd<T> b) {
        return fma(a, b, sums);
    }
};

/// One tile: `Rows` rows of `Vectors` whole vectors. Where a has fewer rows, its last stands in for the rest.
template <int Rows, int Vectors, class Dot, std::floating_point T>
[[gnu::always_inline]] inline void multiply_tile(T* c, Index c_stride, Strided<T> a, Index a_rows, Panels<T> b, T scale,
                                                 Write write) {
    using V = Simd<T>;
    V sums[Rows][Vectors];
    const T* a_row[Rows];
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
        a_row[i] = a.data + std::min<Index>(i, a_rows - 1) * a.row_step;
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) {
            sums[i][j] = V(0);
            __builtin_prefetch(c + i * c_stride + j * V::width, 1);
        }
    }

    for (Index k = 0, left = b.depth; left > 0; --left, k += a.depth_step, b.data += b.depth_step) {
        V b_values[Vectors];
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) b_values[j] = V::load(b.data + j * V::width);
#pragma GCC unroll 8
        for (int i = 0; i < Rows; ++i) {
            const V a_value(a_row[i][k]);
#pragma GCC unroll 4
            for (int j = 0; j < Vectors; ++j) sums[i][j] = Dot::add(sums[i][j], a_value, b_values[j]);
        }
    }

#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i, c += c_stride) {
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) {
            T* const place = c + j * V::width;
            fma(sums[i][j], V(scale), write == Write::add ? V::load(place) : V(0)).store(place);
        }
    }
}

template <int Vectors, class Dot, std::floating_point T>
[[gnu::noinline]] void multiply_whole_tile(T* c, Index c_stride, const Strided<T>& a, const Panels<T>& b, T scale,
                                           Write write) {
    multiply_tile<Tile<T>::rows, Vectors, Dot>(c, c_stride, a, Tile<T>::rows, b, scale, write);
}

/// A tile that c only partly covers is computed on the stack. The widest also comes in lower heights.
template <int Rows, int Vectors, class Dot, std::floating_point T>
[[gnu::noinline]] void multiply_edge_tile(const View<T>& c, const Strided<T>& a, const Panels<T>& b, T scale,
                                          Write write) {
    if constexpr (Rows > 4 && Vectors == Tile<T>::vectors && std::same_as<T, float>) {
        if (c.rows <= Rows - 1) return multiply_edge_tile<Rows - 1, Vectors, Dot>(c, a, b, scale, write);
    }
    T edge[Rows][Vectors * Simd<T>::width];
    multiply_tile<Rows, Vectors, Dot>(edge[0], std::ssize(edge[0]), a, c.rows, b, scale, Write::replace);
    write_rows<T>(c, {edge[0], c.rows, c.cols, std::ssize(edge[0])}, write);
}

/// Picks the narrowest tile that covers c.
template <int Vectors, class Dot, std::floating_point T>
void multiply_any_tile(const View<T>& c, const Strided<T>& a, const Panels<T>& b, T scale, Write write) {
    if constexpr (Vectors > 1) {
        if (c.cols <= (Vectors - 1) * Index{Simd<T>::width})
            return multiply_any_tile<Vectors - 1, Dot>(c, a, b, scale, write);
    }
    if (c.rows == Tile<T>::rows && c.cols == Vectors * Index{Simd<T>::width}) {
        multiply_whole_tile<Vectors, Dot>(c.data, c.stride, a, b, scale, write);
    } else {
        multiply_edge_tile<Tile<T>::rows, Vectors, Dot>(c, a, b, scale, write);
    }
}

/// c = scale · a · b, or c += that, for a b that fits the second-level cache.
template <std::floating_point T, class Dot = ExactDot>
void multiply_block(View<T> c, Strided<T> a, Panels<T> b, Write write, std::type_identity_t<T> scale = 1) {
    for (Index row = 0; row < c.rows; row += Tile<T>::rows) {
        const View<T> strip = c.row_range(row, std::min<Index>(Tile<T>::rows, c.rows - row));
        const Strided<T> a_strip = a.from(row, 0);
        Panels<T> panel = b;
        for (Index col = 0; col < c.cols; col += Tile<T>::cols, panel.data += b.panel_step) {
            multiply_any_tile<Tile<T>::vectors, Dot>(strip.col_range(col, std::min(Tile<T>::cols, c.cols - col)),
                                                     a_strip, panel, scale, write);
        }
    }
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
