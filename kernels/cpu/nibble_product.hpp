// c = a · bᵀ for 4-bit weights and a few dozen rows of a, with each code looked up by the register tile that uses it.
//
// Only the codes are transposed, which are an eighth as large as their values. A block's scale is applied once, to the
// sums over that block.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>

#include <graft/kernels/cpu/codec.hpp>
#include <graft/kernels/cpu/simd_halves.hpp>
#include <graft/kernels/cpu/team.hpp>
#include <graft/kernels/cpu/tile.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// A step takes one code of each word, and one element of a.
struct ExactNibbles : ExactDot {
    static constexpr unsigned steps = 8;

    explicit ExactNibbles(const float* values) : table(values, 1) {}
    /// A byte's first code is its high half.
    Simd<float> operator()(UnsignedWords codes, unsigned step) const { return table.look_up(codes >> 4 * (step ^ 1)); }

    NibbleTable table;
};

/// A step takes two codes, and a pair of a's elements in bf16.
struct HalfNibbles : HalfDot {
    static constexpr unsigned steps = 4;

    /// The values stand twice, so that the fifth bit has no effect.
    explicit HalfNibbles(const float* values) : table(narrow(V::load(values), V::load(values))) {}
    V operator()(UnsignedWords codes, unsigned step) const { return look_up(table, split_byte(codes, step)); }

    V table;
};

template <class N>
concept NibbleSteps = std::same_as<N, ExactNibbles> || std::same_as<N, HalfNibbles>;

class NibbleTile {
public:
    static constexpr int least_rows = 4;
    static constexpr int most_rows = 8;
    static constexpr int vectors = 2;
    static constexpr Index cols = vectors * Index{Simd<float>::width};
    static constexpr Index depth = 4096;
    static constexpr Index scratch_size = vectors * depth * Simd<float>::width;

    /// Each strip of a looks every code up again, so packing wins with more rows, or where a look-up is slow.
    static bool suits(Index rows) { return NibbleTable::one_instruction && rows > least_rows && rows <= 8 * most_rows; }

    /// For up to `cols` rows of b. The first vector stands in for any that is missing.
    NibbleTile(const Codec<float>& b, Range rows, Range part, float* scratch) {
        for (Index j = 0; j < vectors; ++j) {
            const Range some{rows.first + j * V::width, std::min<Index>(V::width, rows.count - j * V::width)};
            columns_[j] = some.count > 0 ? b.columns(some, part, scratch + j * part.count * V::width) : columns_[0];
        }
    }

    /// c has at most `most_rows` rows.
    template <NibbleSteps Nibbles>
    void multiply(View<float> c, Strided<float> a, Write write) const {
        alignas(V) float totals[most_rows][cols]{};
        add_to<Nibbles, most_rows>(totals[0], a, c.rows);
        write_rows<float>(c, {totals[0], c.rows, c.cols, cols}, write);
    }

private:
    using V = Simd<float>;

    template <NibbleSteps Nibbles, int Rows>
    [[gnu::noinline]] void add_to(float* totals, Strided<float> a, Index rows) const {
        if constexpr (Rows > least_rows) {
            if (rows < Rows) return add_to<Nibbles, Rows - 1>(totals, a, rows);
        }
        const Nibbles look_up{columns_[0].values};
        const float* a_row[Rows];  // where a has fewer rows, its last stands in for the rest
#pragma GCC unroll 8
        for (int i = 0; i < Rows; ++i) a_row[i] = a.from(std::min<Index>(i, rows - 1), 0).data;
        for (Index group = 0, word = 0; group < columns_[0].groups; ++group) {
            V sums[Rows][vectors]{};
#pragma GCC unroll 1
            for (; word < (group + 1) * NibbleColumns::group_words; ++word) {
                UnsignedWords codes[vectors];
#pragma GCC unroll 2
                for (int j = 0; j < vectors; ++j)
                    codes[j] = load_bits<UnsignedWords>(columns_[j].words + word * V::width);
#pragma GCC unroll 8
                for (unsigned step = 0; step < Nibbles::steps; ++step) {
                    V b[vectors];
#pragma GCC unroll 2
                    for (int j = 0; j < vectors; ++j) b[j] = look_up(codes[j], step);
#pragma GCC unroll 8
                    for (int i = 0; i < Rows; ++i) {
                        const V a_value(a_row[i][Nibbles::steps * word + step]);
#pragma GCC unroll 2
                        for (int j = 0; j < vectors; ++j) sums[i][j] = Nibbles::add(sums[i][j], a_value, b[j]);
                    }
                }
            }
#pragma GCC unroll 16
            for (Index k = 0; k < Rows * vectors; ++k) {
                const V scale = V::load(columns_[k % vectors].scales + group * V::width);
                fma(sums[k / vectors][k % vectors], scale, V::load(totals + k * V::width)).store(totals + k * V::width);
            }
        }
    }

    std::array<NibbleColumns, vectors> columns_;
};

/// c = a · bᵀ, or c += that, for b's rows from `first_row` on.
template <NibbleSteps Nibbles>
void multiply_nibbles(View<float> c, Strided<float> a, const Codec<float>& b, Index first_row, Write write,
                      float* scratch) {
    const Index blocks = ceil_div(b.cols(), NibbleTile::depth);
    const Index strips = ceil_div(c.rows, NibbleTile::most_rows);
    for (Index col = 0; col < c.cols; col += NibbleTile::cols) {
        const View<float> part = c.col_range(col, std::min(NibbleTile::cols, c.cols - col));
        for (Index block = 0; block < blocks; ++block) {
            const Range depth = share(b.cols(), block, blocks, NibbleColumns::group);
            const NibbleTile tile{b, {first_row + col, part.cols}, depth, scratch};
            for (Index strip = 0; strip < strips; ++strip) {
                const Range rows = share(c.rows, strip, strips);
                tile.multiply<Nibbles>(part.row_range(rows.first, rows.count),
                                       a.from(rows.first, depth.first / 8 * Nibbles::steps),
                                       block == 0 ? write : Write::add);
            }
        }
    }
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
