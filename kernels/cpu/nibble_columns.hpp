// 4-bit weights on their way into the panels of a transposed operand. The words of codes are transposed before they
// are decoded, which is an eighth of the work of transposing the values, and leaves each lane with one scale.
#pragma once

#include <algorithm>
#include <cstring>

#include <graft/kernels/cpu/quantize_operands.hpp>
#include <graft/quant/codebooks.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// The scales of up to a vector's worth of the 4-bit storage S's blocks.
template <class S>
Simd<float> block_scales(const typename S::View& weight, Range blocks) {
    using V = Simd<float>;
    if constexpr (S::nested) {
        if (blocks.first < 0 || blocks.count < 1) __builtin_unreachable();  // so that dividing is one shift
        const auto run_scale = [&](Index block) { return V(weight.scales[1 + block / S::scale_run]); };
        const V place = V::counting_from(static_cast<float>(blocks.first % S::scale_run));
        const V runs = if_above(place, V(S::scale_run - 1), run_scale(blocks.end() - 1), run_scale(blocks.first));
        const V codes = look_up_bytes(DynamicFloat8::book().values, weight.scale_codes + blocks.first, blocks.count);
        return fma(codes, runs, V(weight.scales[0]));
    } else {
        return V::load_first(weight.scales + blocks.first, blocks.count);
    }
}

/// Part of a few rows of the weight, one in each lane. The last stands in for any that are missing.
struct NibbleColumns {
    using V = Simd<float>;

    /// The steps in depth in a block of the weight. Rows, and parts of them, are whole groups.
    static constexpr Index group = byte_group;
    static constexpr Index group_words = group / 8;

    const float* words;   // only their bits count
    const float* scales;  // a vector for each group
    const float* values;
    Index groups;

    /// `room` must have as many vectors as the part is deep.
    template <class S>
    static NibbleColumns of(const typename S::View weight, Index weight_cols, Range rows, Range depth, float* room) {
        const Index groups = depth.count / group;
        const auto* const codes = reinterpret_cast<const float*>(weight.codes);
        Index first[V::width];  // block
        for (Index lane = 0; lane < V::width; ++lane) {
            first[lane] = (rows.first + std::min(lane, rows.count - 1)) * (weight_cols / group) + depth.first / group;
            // Callers work down the rows, in steps too long and runs too short for the processor to foresee.
            const Index ahead = first[lane] + V::width * (weight_cols / group);
            prefetch(codes + ahead * group_words, groups * group_words);
        }
        for (Index done = 0; done < groups; done += V::width) {
            const Index count = std::min<Index>(groups - done, V::width);
            float* const square = room + done * V::width;
#pragma GCC unroll 1
            for (Index lane = 0; lane < V::width; ++lane)
                block_scales<S>(weight, {first[lane] + done, count}).store(square + lane * V::width);
            V::transpose(square, V::width, square, V::width);
        }
        float* const words = room + round_up(groups, V::width) * V::width;
        for_vectors<float>(groups * group_words, [&](auto at) {
            V::transpose([&](int lane) { return at.load(codes + first[lane] * group_words); },
                         words + at.first * V::width, V::width);
        });
        return {words, room, weight.book().values, groups};
    }

    /// Calls use(k, even, odd) with the values at steps 2k and 2k + 1.
    void for_pairs(std::invocable<Index, V, V> auto use) const {
        const NibbleTable table{values, 1};
        for (Index word = 0; word < groups * group_words; ++word) {
            const V scale = V::load(scales + word / group_words * V::width);
            const auto codes = load_bits<UnsignedWords>(words + word * V::width);
            const auto value = [&](unsigned shift) { return table.look_up(codes >> shift) * scale; };
#pragma GCC unroll 4
            for (unsigned byte = 0; byte < 4; ++byte)  // its first code is its high half
                use(4 * word + byte, value(8 * byte + 4), value(8 * byte));
        }
    }

    /// Fills a vector's worth of columns, from `col` on, in each of the groups at `out`.
    void round_to_bytes(PanelGroup* out, Index col) const {
        const ByteTable table{values};
        for (Index index = 0; index < groups; ++index) {
            (V::load(scales + index * V::width) * (V(1) / V(ByteDot::b_levels))).store(out[index].scales + col);
#pragma GCC unroll 16
            for (Index k = 0; k < 2 * group_words; ++k) {
                const auto codes = load_bits<UnsignedWords>(words + (index * group_words + k / 2) * V::width);
                // Two bytes move apart, and then the two codes of each.
                const UnsignedWords two = k % 2 == 0 ? codes & 0xffff : codes >> 16;
                const UnsignedWords apart = (two | two << 8) & 0x00ff00ff;
                const Words bytes = table.look_up(apart >> 4 | apart << 8);
                std::memcpy(out[index].words[k] + col, &bytes, sizeof bytes);
            }
        }
    }
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
