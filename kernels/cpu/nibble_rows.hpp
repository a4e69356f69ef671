// 4-bit weights in the tile of dot_tile.hpp, read where they lie.
//
// A word holds eight codes, and a vector of words is looked up in eight steps with a shift between them. No code then
// moves between lanes; the other operand is reordered to suit, once.
#pragma once

#include <algorithm>

#include <graft/kernels/cpu/dot_tile.hpp>
#include <graft/kernels/cpu/nibble_columns.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

struct NibbleRows {
    /// The codes in a vector of words.
    static constexpr Index chunk = 8 * Index{Simd<float>::width};

    View<const float> words;   // only their bits count
    View<const float> scales;  // one a word
    const float* values;

    /// A rectangle of the storage S, whose rows start and end words. Its scales are decoded into `room`.
    template <class S>
    static NibbleRows of(const typename S::View& weight, Index weight_cols, Range rows, Range cols, float* room) {
        constexpr Index block_words = S::group(0) / 8;
        const Index stride = weight_cols / 8;
        const Index first = rows.first * stride + cols.first / 8;
        const View<const float> words{reinterpret_cast<const float*>(weight.codes) + first, rows.count, cols.count / 8,
                                      stride};
        // Whole blocks are written, so a run spills to either side. Rows that are apart get a block between them.
        const View<float> scales{room + block_words, words.rows, words.cols,
                                 words.cols + (words.contiguous() ? 0 : block_words)};
        for (Index i = 0; i < (words.contiguous() ? 1 : words.rows); ++i)
            spread_scales<S>(weight, {first + i * stride, words.contiguous() ? words.size() : words.cols}, scales[i]);
        return {words, scales, weight.book().values};
    }

    /// Reorders each chunk of a row as the steps meet it, with zeros to fill the last.
    static void prepare(float* to, const float* from, Index count) {
        constexpr Index width = Simd<float>::width;
        for (Index first = 0; first < count; first += chunk) {
            const Index filled = std::min(width, (count - first) / 8);
            if (filled < width) std::fill_n(to + first, chunk, 0.F);
            for (Index word = 0; word < filled; ++word) {
#pragma GCC unroll 8
                for (Index step = 0; step < 8; ++step)  // a byte's first code is its high half
                    to[first + step * width + word] = from[first + 8 * word + (step ^ 1)];
            }
        }
    }

    template <int Inputs>
    void add_products(DotSums<float, Inputs>& sums, const float* const (&a)[Inputs], Index first,
                      Lookahead& fetch) const {
        using V = Simd<float>;
        for_chunks(first, fetch, [&, table = NibbleTable{values, 1}](Index start, auto& codes, const auto& scale) {
            // One row of a takes the scales once, after all eight steps. For more there are too few registers.
            DotSums<float, Inputs> unscaled{};
#pragma GCC unroll 4
            for (Index step = 0; step < 8; ++step) {
                V decoded[dot_tile_rows];
#pragma GCC unroll 4
                for (int j = 0; j < dot_tile_rows; ++j) {
                    decoded[j] = Inputs == 1 ? table.look_up(codes[j]) : table.look_up(codes[j]) * scale[j];
                    codes[j] >>= 4;
                }
                add_step(Inputs == 1 ? unscaled : sums, a, WholeVector<float>{start + step * V::width}, decoded);
            }
#pragma GCC unroll 4
            for (int j = 0; j < (Inputs == 1 ? dot_tile_rows : 0); ++j)
                sums[0][j] = fma(unscaled[0][j], scale[j], sums[0][j]);
        });
    }

    /// Calls use(first element, codes, scales) for each vector of words.
    void for_chunks(Index first, Lookahead& fetch, auto use) const {
        for_vectors<float>(words.cols, [&](auto at) {
            UnsignedWords codes[dot_tile_rows];
            Simd<float> scale[dot_tile_rows];
#pragma GCC unroll 4
            for (int j = 0; j < dot_tile_rows; ++j) {
                const Index row = std::min(first + j, words.rows - 1);
                codes[j] = cast_bits<UnsignedWords>(at.load(words[row]));
                scale[j] = at.load(scales[row]);
            }
            fetch.advance(at.size() * Index{sizeof(float)});
            use(8 * at.first, codes, scale);
        });
    }

private:
    template <class S>
    [[gnu::flatten]] static void spread_scales(const typename S::View weight, Range run, float* to) {
        constexpr Index block_words = S::group(0) / 8;
        if (run.first < 0) __builtin_unreachable();  // so that dividing by a power of two is one shift
        to -= run.first % block_words;
        const Index end = ceil_div(run.end(), block_words);
        if constexpr (S::nested) prefetch(weight.scale_codes + end, run.count / block_words);
        const Index first = run.first / block_words;
        for_vectors<float>(end - first, [&](auto at) {
            float decoded[Simd<float>::width];
            block_scales<S>(weight, {first + at.first, at.size()}).store(decoded);
            for (Index i = 0; i < at.size(); ++i)
                std::fill_n(to + (at.first + i) * block_words, block_words, decoded[i]);
        });
    }
};

/// The same on integer instructions. Codes are looked up as bytes, four to a lane, and the other operand is rounded
/// with a scale for every eight values.
struct ByteNibbleRows : NibbleRows {
    /// The vectors that prepare() leaves at the start of each chunk. The first two meet the low and the high halves of
    /// the codes' bytes.
    enum Part : Index { lows = 0, highs = Simd<float>::width, corrections = 2 * highs, steps = 3 * highs };

    explicit ByteNibbleRows(const NibbleRows& rows) : NibbleRows(rows), table(values) {}

    static void prepare(float* to, const float* from, Index count) {
        using V = Simd<float>;
        NibbleRows::prepare(to, from, count);
        for (float* place = to; place < to + count; place += chunk) {
            V largest(0);
            V broken(0);  // NaN if any value is not finite, which a maximum may lose
            for (Index step = 0; step < 8; ++step) {
                const V x = V::load(place + step * V::width);
                largest = max(largest, max(x, -x));
                broken = fma(x, V(0), broken);
            }
            const V factor = code_factor(largest, 127);
            UnsignedWords bytes[2]{};
            UnsignedWords total{};
#pragma GCC unroll 8
            for (unsigned step = 0; step < 8; ++step) {
                const auto codes = UnsignedWords(nearest_words(V::load(place + step * Index{V::width}), factor));
                bytes[step % 2] |= (codes & 255) << (step / 2 * 8);
                total += codes;
            }
            cast_bits<V>(bytes[0]).store(place + lows);
            cast_bits<V>(bytes[1]).store(place + highs);
            cast_bits<V>(-total * ByteDot::b_offset).store(place + corrections);
            fma(largest, V(1.F / 127) / V(ByteDot::b_levels), broken).store(place + steps);
        }
    }

    template <int Inputs>
    void add_products(DotSums<float, Inputs>& sums, const float* const (&a)[Inputs], Index first,
                      Lookahead& fetch) const {
        for_chunks(first, fetch, [&](Index start, const auto& codes, const auto& scale) {
#pragma GCC unroll 4
            for (int j = 0; j < dot_tile_rows; ++j) {
                const Words low = table.look_up(codes[j]);
                const Words high = table.look_up(codes[j] >> 4);
#pragma GCC unroll 4
                for (int i = 0; i < Inputs; ++i) {
                    const auto x = [&](Part part) { return load_bits<Words>(a[i] + start + part); };
                    const Words total = ByteDot::add(ByteDot::add(x(corrections), x(lows), low), x(highs), high);
                    sums[i][j] = fma(to_floats(total), cast_bits<Simd<float>>(x(steps)) * scale[j], sums[i][j]);
                }
            }
        });
    }

    ByteTable table;
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
