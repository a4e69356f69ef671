// The operands of an 8-bit product. Each has a scale for every 64 steps in depth, in each row of a and each column
// of b, so an outlier coarsens only its own group.
#pragma once

#include <algorithm>
#include <cstdint>

#include <graft/kernels/cpu/simd_bytes.hpp>
#include <graft/kernels/cpu/team.hpp>
#include <graft/kernels/cpu/tile.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

inline constexpr Index byte_group = 64;

/// One group of one row of the left operand.
struct RowGroup {
    std::int8_t codes[byte_group];
    float scale;
    std::int32_t correction;  // cancels the offset in b's bytes
};

/// One group of one panel of the right operand. A word holds four consecutive steps of one column.
struct PanelGroup {
    std::int32_t words[byte_group / 4][Tile<float>::cols];
    float scales[Tile<float>::cols];
};

/// levels / largest, and finite for a group of zeros.
inline Simd<float> code_factor(Simd<float> largest, float levels) {
    return Simd<float>(levels) / max(largest, Simd<float>(1e-30F));
}

/// `out` has a row for each of a's, and a column for each of its groups.
inline void quantize_rows(const Team& team, View<RowGroup> out, View<const float> a) {
    using V = Simd<float>;
    team.for_rows(a.rows, a.cols, [&](Index row) {
        for (Index index = 0; index < out.cols; ++index) {
            const float* values = a[row] + index * byte_group;
            float padded[byte_group];
            if (const Index count = a.cols - index * byte_group; count < byte_group) {
                std::fill(std::copy_n(values, count, padded), std::end(padded), 0.F);
                values = padded;
            }
            V magnitudes(0);
            V broken(0);  // NaN if any value is not finite, which a maximum may lose
            for (Index i = 0; i < byte_group; i += V::width) {
                const V x = V::load(values + i);
                magnitudes = max(magnitudes, max(x, -x));
                broken = fma(x, V(0), broken);
            }
            const float largest = magnitudes.largest();
            const V factor = code_factor(V(largest), 127);
            RowGroup& group = out[row][index];
            Words totals{};
            for (Index i = 0; i < byte_group; i += V::width) {
                const Words codes = nearest_words(V::load(values + i), factor);
                store_low_bytes(group.codes + i, codes);
                totals += codes;
            }
            const float total = (to_floats(totals) + broken).sum();
            group.scale = largest / 127 + (total - total);
            group.correction = std::isnan(total) ? 0 : -ByteDot::b_offset * static_cast<std::int32_t>(total);
        }
    });
}

/// `panel` is at most one group deep, and readable to the end of its last vector.
inline void quantize_panel(PanelGroup& out, View<const float> panel) {
    using V = Simd<float>;
    for (Index col = 0; col < panel.cols; col += V::width) {
        const auto load = [&](Index k) { return k < panel.rows ? V::load(panel[k] + col) : V(0); };
        V largest(0);
        V broken(0);
        for (Index k = 0; k < byte_group; k += 4) {
            const V x[4]{load(k), load(k + 1), load(k + 2), load(k + 3)};
            largest =
                max(largest, max(max(max(x[0], x[1]), max(x[2], x[3])), max(max(-x[0], -x[1]), max(-x[2], -x[3]))));
            broken = fma((x[0] + x[1]) + (x[2] + x[3]), V(0), broken);
        }
        fma(largest, V(1) / V(ByteDot::b_levels), broken).store(out.scales + col);
        const V factor = code_factor(largest, ByteDot::b_levels);
        for (Index k = 0; k < byte_group; k += 4) {
            const auto byte = [&](int i) {
                return ((nearest_words(load(k + i), factor) + ByteDot::b_offset) & 255) << (8 * i);
            };
            const Words words = byte(0) | byte(1) | byte(2) | byte(3);
            std::memcpy(out.words[k / 4] + col, &words, sizeof words);
        }
    }
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
