// 4-bit weights in the tile of dot_tile.hpp, on bf16 instructions.
#pragma once

#include <algorithm>

#include <graft/kernels/cpu/nibble_rows.hpp>
#include <graft/kernels/cpu/simd_halves.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// Each piece of a row must lie within one block, so that its codes are looked up in one scaled table.
struct HalfNibbleRows : NibbleRows {
    /// The codes that fill two vectors of pairs: those of the bytes' high halves, and those of the low.
    static constexpr Index piece = 4 * Index{Simd<float>::width};

    /// Rounds a row into the first half of its room, with each piece's even elements before its odd ones.
    template <std::same_as<float> T>
    static void prepare(T* to, const T* from, Index count) {
        using V = Simd<T>;
        for (Index first = 0; first < count; first += piece) {
            T sorted[piece];
            for (Index i = 0; i < piece / 2; ++i) {
                sorted[i] = from[first + 2 * i];
                sorted[piece / 2 + i] = from[first + 2 * i + 1];
            }
            for (Index i = 0; i < piece; i += piece / 2)
                HalfDot::narrow(V::load(sorted + i), V::load(sorted + i + V::width)).store(to + (first + i) / 2);
        }
    }

    template <int Inputs>
    void add_products(DotSums<float, Inputs>& sums, const float* const (&a)[Inputs], Index first,
                      Lookahead& fetch) const {
        using V = Simd<float>;
        const V book = V::load(values);
        for (Index word = 0; word < words.cols; word += piece / 8) {
            V highs[dot_tile_rows];
            V lows[dot_tile_rows];
#pragma GCC unroll 4
            for (int j = 0; j < dot_tile_rows; ++j) {
                const Index row = std::min(first + j, words.rows - 1);
                const V scaled = book * V(scales[row][word]);
                const V table = HalfDot::narrow(scaled, scaled);  // twice, so that the fifth bit has no effect
                const UnsignedWords codes = HalfDot::spread(words[row] + word);
                highs[j] = HalfDot::look_up(table, codes >> 4);
                lows[j] = HalfDot::look_up(table, codes);
            }
            fetch.advance(piece / 2);
            add_step<HalfDot>(sums, a, WholeVector<float>{4 * word}, highs);
            add_step<HalfDot>(sums, a, WholeVector<float>{4 * word + V::width}, lows);
        }
    }
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
