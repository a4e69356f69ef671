// c = a · bᵀ for a few rows of a, as in generation. Packing b would cost more than the product, so each of its rows
// goes from its storage straight into dot products.
#pragma once

#include <algorithm>

#include <graft/kernels/cpu/half_nibble_rows.hpp>
#include <graft/kernels/cpu/nibble_rows.hpp>
#include <graft/quant/dense.hpp>
#include <graft/quant/four_bit.hpp>
#include <graft/quant/int8.hpp>
#include <graft/quant/storage.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// One block of such a product.
template <std::floating_point T>
struct FewRows {
    static constexpr Index most = 16;
    /// The rows that share one reading of b.
    static constexpr Index one_pass = 4;
    /// The elements of a in a block.
    static constexpr Index block_size = (Index{56} << 10) / sizeof(T);
    static constexpr Index scratch_size = 4 * block_size;

    /// Packing wins sooner where it is cheap, and in a shallow product, where summing the lanes outweighs the rest.
    static bool suit(Index rows, Index depth, bool packs_cheaply) {
        return rows <= (depth < 256 ? one_pass : packs_cheaply ? most - one_pass : most);
    }

    DotTarget<T> out;
    View<const T> a;
    Index first_row, first_col;  // of the block within b
    Index b_cols;
    bool in_bytes, in_halves;  // what it may round to
    T* scratch;

    /// Calls multiply(part of out, b's rows) for strips of at least this many rows.
    void for_strips(Index strip, std::invocable<DotTarget<T>, Range> auto multiply) const {
        strip = round_up(strip, dot_tile_rows);
        for (Index col = 0; col < out.c.cols; col += strip) {
            const Range rows{first_row + col, std::min(strip, out.c.cols - col)};
            multiply(out.cols(col, rows.count), rows);
        }
    }

    /// For rows that are read where they lie. A strip stays in the cache while all of a passes over it.
    template <class Stored>
    void multiply(const Stored* b, Index stride, const float* scales = nullptr, T unit = 1) const {
        for_strips(ceil_div(32768, a.cols * Index{sizeof(Stored)}), [&](DotTarget<T> part, Range rows) {
            const PlainRows<T, Stored> some{{b + rows.first * stride + first_col, rows.count, a.cols, stride},
                                            scales != nullptr ? scales + rows.first : nullptr,
                                            unit};
            dot_rows(part, a, some, Lookahead{some.values.data});
        });
    }

    template <class Rows, StoragePolicy S>
    void multiply_nibbles(const typename S::View& b) const {
        const View<T> prepared{scratch, a.rows, a.cols, round_up(a.cols, Rows::chunk)};
        for (Index row = 0; row < a.rows; ++row) Rows::prepare(prepared[row], a[row], a.cols);
        // A strip's scales stay in the first-level cache.
        for_strips(ceil_div(16384, a.cols + S::group(0)), [&](DotTarget<T> part, Range rows) {
            const Rows some{NibbleRows::of<S>(b, b_cols, rows, {first_col, a.cols}, scratch + block_size)};
            dot_rows<T>(part, prepared, some, Lookahead{some.words.data});
        });
    }
};

// These storages are read in place. Any other is decoded a few rows at a time.

template <std::same_as<float> T>
void multiply_in_place(DenseOf<bf16>, const DenseOf<bf16>::View& b, const FewRows<T>& block) {
    block.multiply(b.values, block.b_cols);
}

template <std::same_as<float> T>
void multiply_in_place(Int8, const Int8::View& b, const FewRows<T>& block) {
    block.multiply(b.codes, block.b_cols, b.scales, Int8::unit);
}

template <std::same_as<float> T, FourBitCodes Codes, int Block, Scales Kept, class S = FourBit<Codes, Block, Kept>>
requires(NibbleTable::available) void multiply_in_place(FourBit<Codes, Block, Kept>,
                                                        const typename FourBit<Codes, Block, Kept>::View& b,
                                                        const FewRows<T>& block) {
    if constexpr (ByteDot::available) {
        if (block.in_bytes) return block.template multiply_nibbles<ByteNibbleRows, S>(b);
    }
    if constexpr (HalfDot::available && Block >= HalfNibbleRows::piece) {
        if (block.in_halves && block.b_cols % HalfNibbleRows::piece == 0)
            return block.template multiply_nibbles<HalfNibbleRows, S>(b);
    }
    block.template multiply_nibbles<NibbleRows, S>(b);
}

template <StoragePolicy S>
bool fits_in_place(S, Index /*cols*/) {
    return true;
}

template <FourBitCodes Codes, int Block, Scales Kept>
bool fits_in_place(FourBit<Codes, Block, Kept>, Index cols) {
    return cols % 8 == 0;
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
