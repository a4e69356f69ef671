// The register tile for a product with few rows: dot products of up to four of them with a few rows of the weight.
//
// A kind of storage gives add_products(sums, a, first, fetch), for the tile of its rows from `first` on; its last row
// stands in for any beyond it.
#pragma once

#include <algorithm>
#include <cstdint>

#include <graft/kernels/cpu/tile.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

inline constexpr int dot_tile_rows = Simd<float>::registers == 32 ? 4 : 2;

/// Asks early for what later tiles will read, since memory is slower to answer than these loops are to ask. It goes
/// through the bytes in order, which the processor's own prefetcher then follows.
class Lookahead {
public:
    explicit Lookahead(const void* start, Index distance = 8192)
        : next_(reinterpret_cast<std::uintptr_t>(start) + distance) {}

    /// As a tile reads this much from each of its rows. It may ask for what lies past the matrix, which does no harm.
    void advance(Index bytes) {
#pragma GCC unroll 4
        for (Index line = 0; line < bytes * dot_tile_rows; line += 64)
            __builtin_prefetch(reinterpret_cast<const void*>(next_ + line), 0, 2);  // NOLINT(performance-no-int-to-ptr)
        next_ += bytes * dot_tile_rows;
    }

private:
    std::uintptr_t next_;
};

template <std::floating_point T, int Inputs>
using DotSums = Simd<T>[Inputs][dot_tile_rows];

/// sums[i][j] += a[i] · b[j], at one step in depth.
template <class Dot = ExactDot, std::floating_point T, int Inputs>
void add_step(DotSums<T, Inputs>& sums, const T* const (&a)[Inputs], auto at, const Simd<T> (&b)[dot_tile_rows]) {
#pragma GCC unroll 4
    for (int i = 0; i < Inputs; ++i) {
        const Simd<T> x = at.load(a[i]);
#pragma GCC unroll 4
        for (int j = 0; j < dot_tile_rows; ++j) sums[i][j] = Dot::add(sums[i][j], x, b[j]);
    }
}

/// Rows of T, of bf16, or of bytes that have a scale each.
template <std::floating_point T, class Stored = T>
struct PlainRows {
    View<const Stored> values;
    const float* scales = nullptr;
    T unit = 1;  // of a scale

    template <int Inputs>
    void add_products(DotSums<T, Inputs>& sums, const T* const (&a)[Inputs], Index first, Lookahead& fetch) const {
        const auto row = [&](int j) { return std::min(first + j, values.rows - 1); };
        for_vectors<T>(values.cols, [&](auto at) {
            Simd<T> step[dot_tile_rows];
#pragma GCC unroll 4
            for (int j = 0; j < dot_tile_rows; ++j) step[j] = at.load(values[row(j)]);
            fetch.advance(at.size() * Index{sizeof(Stored)});
            add_step(sums, a, at, step);
        });
        if constexpr (std::integral<Stored>) {
#pragma GCC unroll 16
            for (int k = 0; k < Inputs * dot_tile_rows; ++k) {
                Simd<T>& sum = sums[k / dot_tile_rows][k % dot_tile_rows];
                sum = sum * Simd<T>(scales[row(k % dot_tile_rows)] * unit);
            }
        }
    }
};

/// c = scale · sums, or c += that.
template <std::floating_point T>
struct DotTarget {
    View<T> c;
    T scale;
    Write write;

    DotTarget rows(Index first, Index count) const { return {c.row_range(first, count), scale, write}; }
    DotTarget cols(Index first, Index count) const { return {c.col_range(first, count), scale, write}; }

    /// Keeps the lanes' totals for the columns from `first` on.
    void put(Index row, Index first, const Simd<T> (&sums)[dot_tile_rows]) const {
        T totals[dot_tile_rows];
        Simd<T>::sum_each(sums, totals);
        T* const to = c[row] + first;
        const auto put_each = [&](Index count) {
            for (Index j = 0; j < count; ++j) to[j] = scale * totals[j] + (write == Write::add ? to[j] : 0);
        };
        first + dot_tile_rows <= c.cols ? put_each(dot_tile_rows) : put_each(c.cols - first);
    }
};

/// Up to `Inputs` rows of a against b, which has a row for each of out's columns.
template <int Inputs, std::floating_point T, class Rows>
[[gnu::noinline, gnu::flatten]] void dot_tiles(DotTarget<T> out, View<const T> a, Rows b, Lookahead fetch) {
    const T* a_row[Inputs];
#pragma GCC unroll 4
    for (int i = 0; i < Inputs; ++i) a_row[i] = a[std::min<Index>(i, a.rows - 1)];
    for (Index first = 0; first < out.c.cols; first += dot_tile_rows) {
        DotSums<T, Inputs> sums{};
        b.add_products(sums, a_row, first, fetch);
#pragma GCC unroll 4
        for (int i = 0; i < Inputs; ++i) {
            if (i < a.rows) out.put(i, first, sums[i]);
        }
    }
}

template <std::floating_point T, class Rows>
void dot_rows(const DotTarget<T>& out, View<const T> a, const Rows& b, Lookahead fetch) {
    for (Index row = 0; row < a.rows; row += 4) {
        const Index rows = std::min<Index>(4, a.rows - row);
        (rows == 1 ? dot_tiles<1, T, Rows> : dot_tiles<4, T, Rows>)(out.rows(row, rows), a.row_range(row, rows), b,
                                                                    fetch);
    }
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
