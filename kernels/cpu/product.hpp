// Sums of matrix products, cut into cache-sized blocks and shared among threads.
//
// Threads split the result by columns, so each packs, and so decodes, only its own part of a weight. Every element
// is summed in the same order whatever the split.
#pragma once

#include <algorithm>
#include <span>

#include <graft/kernels/cpu/pack.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// scale · a · op(b), which lands on the result's columns from `first_col` on.
template <std::floating_point T>
struct Term {
    Strided<T> a;
    Codec<T> b;
    bool transpose_b;
    Index first_col;
    T scale;
    Write write;

    Index depth() const { return transpose_b ? b.cols() : b.rows(); }
    Index cols() const { return transpose_b ? b.rows() : b.cols(); }
};

template <std::floating_point T>
struct Blocking {
    /// A packed block stays in the second-level cache, which is larger on processors with wider vectors.
    static constexpr Index depth = (Simd<T>::width * sizeof(T) == 64 ? 3072 : 1280) / sizeof(T);
    static constexpr Index cols = 192;
    /// An operand that is read across its rows touches a cache line for each step in depth, so it takes few.
    static constexpr Index strided_depth = 64;
    /// Up to this many rows, dot products beat packing.
    static constexpr Index few_rows = 4;
    /// Up to this many rows, a dense operand is read too seldom to be worth packing.
    static constexpr Index unpacked_rows = 64;

    static constexpr Index packed_size = depth * cols;
    static constexpr Index scratch_bytes = (packed_size + staged_rows<T> * std::max(depth, cols)) * sizeof(T);
};

/// c = scale · a · bᵀ for a few rows of a: each weight is decoded into the first-level cache and used at once.
template <std::floating_point T>
void multiply_few_rows(View<T> c, Strided<T> a, const Term<T>& term, Index first_col, T* staging) {
    constexpr int together = 4;  // independent sums, to hide the latency of each
    for (Index col = 0; col < c.cols; col += together) {
        const Index count = std::min<Index>(together, c.cols - col);
        for (Index k = 0; k < term.depth(); k += Blocking<T>::depth) {
            const Index depth = std::min(Blocking<T>::depth, term.depth() - k);
            const View<const T> b = term.b.read(first_col + col, k, {staging, count, depth, Blocking<T>::depth});
            const T* b_rows[together];
            for (Index j = 0; j < together; ++j) b_rows[j] = b[std::min(j, count - 1)];
            for (Index row = 0; row < c.rows; ++row) {
                const T* a_row = a.from(row, k).data;
                Simd<T> sums[together]{Simd<T>(0), Simd<T>(0), Simd<T>(0), Simd<T>(0)};
                for_vectors<T>(depth, [&](auto at) {
                    const Simd<T> a_values = at.load(a_row);
#pragma GCC unroll 4
                    for (int j = 0; j < together; ++j) sums[j] = fma(a_values, at.load(b_rows[j]), sums[j]);
                });
                const T totals[together]{sums[0].sum(), sums[1].sum(), sums[2].sum(), sums[3].sum()};
                const bool add = k > 0 || term.write == Write::add;
                for (Index j = 0; j < count; ++j)
                    c[row][col + j] = term.scale * totals[j] + (add ? c[row][col + j] : 0);
            }
        }
    }
}

/// One term's part of a block of the result that is at most Blocking::cols wide.
template <std::floating_point T>
void multiply_term(View<T> result, const Term<T>& term, Range rows, Range cols, T* scratch) {
    using Block = Blocking<T>;
    const View<T> c = result.row_range(rows.first, rows.count).col_range(term.first_col + cols.first, cols.count);
    const Strided<T> a = term.a.from(rows.first, 0);
    if (term.depth() == 0) {
        for (Index row = 0; term.write == Write::replace && row < c.rows; ++row) std::fill_n(c[row], c.cols, T{0});
        return;
    }
    if (term.transpose_b && a.depth_step == 1 && result.rows <= Block::few_rows) {
        return multiply_few_rows(c, a, term, cols.first, scratch);
    }

    const bool in_place = term.b.dense() && !term.transpose_b && cols.count % Simd<T>::width == 0 &&
                          (result.rows <= Block::unpacked_rows || term.b.dense().stride <= Block::cols);
    const Index blocks = ceil_div(term.depth(), a.depth_step == 1 ? Block::depth : Block::strided_depth);
    for (Index block = 0; block < blocks; ++block) {
        const Range depth = share(term.depth(), block, blocks, Simd<T>::width);
        const Panels<T> b =
            in_place
                ? Panels<T>::of(term.b.dense().row_range(depth.first, depth.count).col_range(cols.first, cols.count))
                : pack(term.b, term.transpose_b, depth, cols, scratch, scratch + Block::packed_size);
        multiply_block(c, a.from(0, depth.first), b, block == 0 ? term.write : Write::add, term.scale);
    }
}

/// Applies the terms to `result`, in order.
template <std::floating_point T>
void multiply(const Team& team, View<T> result, std::span<const Term<T>> terms) {
    if (result.size() == 0) return;
    Index work = 0;
    for (const Term<T>& term : terms) work += term.depth() * term.cols() * ceil_div(result.rows, Tile<T>::rows);
    const Index threads = team.tasks_for(work);

    // A narrow result is split by rows, at the price of packing its operand once for each thread.
    const Index panels = ceil_div(result.cols, Tile<T>::cols);
    const Index col_threads =
        std::clamp<Index>(panels / (result.rows > Blocking<T>::unpacked_rows ? 3 : 1), 1, threads);
    const Index row_parts = std::min(threads / col_threads, ceil_div(result.rows, Tile<T>::rows));
    const Index col_parts = round_up(ceil_div(result.cols, Blocking<T>::cols), col_threads);
    const Index grain = panels % col_parts == 0 ? Tile<T>::cols : Simd<T>::width;

    team.run(row_parts * col_parts, [&](Index task, int worker) {
        const Range rows = share(result.rows, task % row_parts, row_parts, Tile<T>::rows);
        const Range cols = share(result.cols, task / row_parts, col_parts, grain);
        for (const Term<T>& term : terms) {
            const Index first = std::max<Index>(cols.first - term.first_col, 0);
            const Index end = std::min(cols.end() - term.first_col, term.cols());
            if (first < end) multiply_term(result, term, rows, {first, end - first}, team.scratch<T>(worker));
        }
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
