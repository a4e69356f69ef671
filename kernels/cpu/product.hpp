// Sums of matrix products, cut into cache-sized blocks and shared among threads.
//
// Threads split the result by columns, so each packs, and so decodes, only its own part of a weight. Every element
// is summed in the same order whatever the split.
#pragma once

#include <algorithm>
#include <span>

#include <graft/kernels/cpu/byte_product.hpp>
#include <graft/kernels/cpu/half_product.hpp>
#include <graft/kernels/cpu/nibble_product.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// The left operand of a product that need not be exact.
struct Rounded {
    View<const RowGroup> bytes{};
    View<const float> pairs{};
    bool few_bytes = false, few_halves = false;  // a product with few rows rounds them itself
};

/// scale · a · op(b), which lands on the result's columns from `first_col` on.
template <std::floating_point T>
struct Term {
    Strided<T> a;
    Codec<T> b;
    bool transpose_b;
    Index first_col;
    T scale;
    Write write;
    Rounded rounded{};  // if there is any, the scale must be 1

    Index depth() const { return transpose_b ? b.cols() : b.rows(); }
    Index cols() const { return transpose_b ? b.rows() : b.cols(); }
    bool packs_cheaply() const { return transpose_b && b.has_columns(); }
    /// Whether it is to be packed in a narrower type, which must repay rounding b.
    bool packs_rounded(Index rows) const {
        return (rounded.bytes || rounded.pairs) && (rows > FewRows<T>::most || packs_cheaply());
    }
    bool suits_nibble_tiles(Index rows) const {
        const bool has_tile = !rounded.bytes && !(rounded.pairs && MatrixUnit::available);
        return has_tile && packs_cheaply() && a.depth_step == 1 && scale == 1 && NibbleTile::suits(rows);
    }
    bool suits_dots(Index rows) const {
        return transpose_b && a.depth_step == 1 && FewRows<T>::suit(rows, depth(), packs_cheaply()) &&
               !packs_rounded(rows) && !suits_nibble_tiles(rows);
    }
    /// What the blocks' depths are multiples of.
    Index grain(Index least) const { return packs_cheaply() ? NibbleColumns::group : least; }
};

template <std::floating_point T>
struct Blocking {
    /// A packed block stays in the second-level cache, which is larger on processors with wider vectors.
    static constexpr Index depth = (Simd<T>::width * sizeof(T) == 64 ? 3072 : 1280) / sizeof(T);
    static constexpr Index cols = 192;
    /// An operand that is read across its rows touches a cache line for each step in depth, so it takes few.
    static constexpr Index strided_depth = 64;

    /// Up to this many rows, a dense operand is read too seldom to be worth packing.
    static constexpr Index unpacked_rows = 64;

    static constexpr Index packed_size = depth * cols;
    static_assert(FewRows<T>::scratch_size <= packed_size);
    static constexpr Index scratch_bytes =
        std::max((packed_size + staged_rows<T> * std::max(depth, cols)) * sizeof(T), sizeof(ByteScratch<cols>));
};

/// `all_rows` are those of the whole result, of which c may be a part.
template <std::floating_point T>
void multiply_few_rows(View<T> c, Strided<T> a, const Term<T>& term, Index all_rows, Index first_col, T* scratch) {
    constexpr Index grain = NibbleRows::chunk;
    const Index deepest = FewRows<T>::block_size / all_rows / grain * grain;
    const Index blocks = ceil_div(term.depth(), deepest);
    for (Index block = 0; block < blocks; ++block) {
        const Range depth = share(term.depth(), block, blocks, grain);
        term.b.multiply({{c, term.scale, block == 0 ? term.write : Write::add},
                         {a.data + depth.first, c.rows, depth.count, a.row_step},
                         first_col,
                         depth.first,
                         term.b.cols(),
                         term.rounded.few_bytes,
                         term.rounded.few_halves,
                         scratch});
    }
}

template <std::same_as<float> T>
void multiply_halves(View<T> c, View<const T> pairs, const Term<T>& term, Range cols, T* scratch) {
    const Index blocks = ceil_div(term.depth(), Blocking<T>::depth);
    for (Index block = 0; block < blocks; ++block) {
        const Range depth = share(term.depth(), block, blocks, term.grain(half_grain));
        const Panels<T> b =
            pack_pairs(term.b, term.transpose_b, depth, cols, scratch, scratch + Blocking<T>::packed_size);
        multiply_pairs(c, pairs.col_range(depth.first / 2, b.depth), b, block == 0 ? term.write : Write::add);
    }
}

/// One term's part of a block of the result that is at most Blocking::cols wide, unless the term suits dots.
template <std::floating_point T>
void multiply_term(View<T> result, const Term<T>& term, Range rows, Range cols, T* scratch) {
    using Block = Blocking<T>;
    const View<T> c = result.row_range(rows.first, rows.count).col_range(term.first_col + cols.first, cols.count);
    const Strided<T> a = term.a.from(rows.first, 0);
    if (term.depth() == 0) {
        for (Index row = 0; term.write == Write::replace && row < c.rows; ++row) std::fill_n(c[row], c.cols, T{0});
        return;
    }
    if (term.suits_dots(result.rows)) {
        return multiply_few_rows(c, a, term, result.rows, cols.first, scratch);
    }

    if constexpr (NibbleTable::one_instruction && std::same_as<T, float>) {
        static_assert(NibbleTile::scratch_size <= Block::packed_size);
        if (term.suits_nibble_tiles(result.rows)) {
            if constexpr (HalfDot::available && !MatrixUnit::available) {
                if (const View<const T> pairs = term.rounded.pairs)
                    return multiply_nibbles<HalfNibbles>(c, Strided<T>::of(pairs).from(rows.first, 0), term.b,
                                                         cols.first, term.write, scratch);
            }
            return multiply_nibbles<ExactNibbles>(c, a, term.b, cols.first, term.write, scratch);
        }
    }

    if constexpr (ByteDot::available && std::same_as<T, float>) {
        if (term.rounded.bytes && term.packs_rounded(result.rows)) {
            return multiply_bytes(c, term.rounded.bytes.row_range(rows.first, rows.count), term.b, term.transpose_b,
                                  cols, term.write, *reinterpret_cast<ByteScratch<Block::cols>*>(scratch));
        }
    }

    if constexpr (HalfDot::available && std::same_as<T, float>) {
        if (term.rounded.pairs && term.packs_rounded(result.rows))
            return multiply_halves(c, term.rounded.pairs.row_range(rows.first, rows.count), term, cols, scratch);
    }

    const bool in_place = term.b.dense() && !term.transpose_b && cols.count % Simd<T>::width == 0 &&
                          (result.rows <= Block::unpacked_rows || term.b.dense().stride <= Block::cols);
    const Index blocks = ceil_div(term.depth(), a.depth_step == 1 ? Block::depth : Block::strided_depth);
    for (Index block = 0; block < blocks; ++block) {
        const Range depth = share(term.depth(), block, blocks, term.grain(Simd<T>::width));
        const Panels<T> b =
            in_place
                ? Panels<T>::of(term.b.dense().row_range(depth.first, depth.count).col_range(cols.first, cols.count))
                : pack(term.b, term.transpose_b, depth, cols, scratch, scratch + Block::packed_size);
        multiply_block(c, a.from(0, depth.first), b, block == 0 ? term.write : Write::add, term.scale);
    }
}

/// How a result is cut into tasks.
struct Split {
    Index row_parts, col_parts, col_grain;

    /// Weights stream from memory, which one long run for each thread does best, and which is slow enough to repay
    /// a second thread soon.
    static Split for_dots(const Team& team, Index cols, Index work) {
        return {1, std::min(team.tasks_for(4 * work), ceil_div(cols, dot_tile_rows)), dot_tile_rows};
    }

    /// A narrow result is split by rows, at the price of packing its operand once for each thread.
    template <std::floating_point T>
    static Split for_tiles(const Team& team, View<T> result, Index work) {
        const Index threads = team.tasks_for(work);
        const Index panels = ceil_div(result.cols, Tile<T>::cols);
        const Index col_threads =
            std::clamp<Index>(panels / (result.rows > Blocking<T>::unpacked_rows ? 3 : 1), 1, threads);
        const Index col_parts = round_up(ceil_div(result.cols, Blocking<T>::cols), col_threads);
        return {std::min(threads / col_threads, ceil_div(result.rows, Tile<T>::rows)), col_parts,
                panels % col_parts == 0 ? Tile<T>::cols : Simd<T>::width};
    }
};

/// Applies the terms to `result`, in order.
template <std::floating_point T>
void multiply(const Team& team, View<T> result, std::span<const Term<T>> terms) {
    if (result.size() == 0) return;
    Index work = 0;
    for (const Term<T>& term : terms) work += term.depth() * term.cols() * ceil_div(result.rows, Tile<T>::rows);
    const bool by_dots = std::ranges::all_of(terms, [&](const Term<T>& term) { return term.suits_dots(result.rows); });
    Split split = by_dots ? Split::for_dots(team, result.cols, work) : Split::for_tiles(team, result, work);
    if (std::ranges::any_of(terms, [&](const Term<T>& term) { return term.suits_nibble_tiles(result.rows); }))
        split.col_grain = NibbleTile::cols;

    team.run(split.row_parts * split.col_parts, [&](Index task, int worker) {
        const Range rows = share(result.rows, task % split.row_parts, split.row_parts, Tile<T>::rows);
        const Range cols = share(result.cols, task / split.row_parts, split.col_parts, split.col_grain);
        for (const Term<T>& term : terms) {
            const Index first = std::max<Index>(cols.first - term.first_col, 0);
            const Index end = std::min(cols.end() - term.first_col, term.cols());
            if (first < end) multiply_term(result, term, rows, {first, end - first}, team.scratch<T>(worker));
        }
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
