// Eight bits for an optimizer's moment: a root of its ratio to the largest in its block of 256, so that small values
// keep their relative precision.
//
// A second moment moves by a thousandth in a step, far less than one code. Rounding to the nearest would freeze it,
// so rounding is random, with the value's own bits as the seed.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include <graft/quant/codebooks.hpp>

namespace graft {

/// A first moment has a sign and is stored as a square root. A second has none, and is stored as a fourth root.
template <bool Second>
struct Moment8 {
    static constexpr Index block = 256;

    struct View {
        float* scales;
        std::uint8_t* codes;

        static constexpr float levels = Second ? 255 : 127;
        static constexpr int zero = Second ? 0 : 127;

        template <std::floating_point In>
        GRAFT_HOST_DEVICE void encode(Index first, Index count, const In* values) const {
            const float largest = scales[first / block] = largest_magnitude(values, count);
            for (Index i = 0; i < count; ++i) {
                const auto value = static_cast<float>(values[i]);
                float root = std::fabs(value) < largest ? std::sqrt(std::fabs(value) / largest) : 1;
                if constexpr (Second) root = std::sqrt(root);
                // The margins keep a value that is already a code where it is.
                const float chance =
                    0.001F +
                    0.998F * 0x1p-24F * static_cast<float>((cast_bits<std::uint32_t>(value) * 0x9e3779b1U) >> 8);
                int code = static_cast<int>(root * levels + chance);
                if (Second && code == 0 && value > 0) code = 1;  // AdamW divides by its root
                codes[first + i] = static_cast<std::uint8_t>(zero + (!Second && value < 0 ? -code : code));
            }
        }

        template <Real Out>
        GRAFT_HOST_DEVICE void decode(Index first, Index count, Out* out) const {
            const float largest = scales[first / block];
            for (Index i = 0; i < count; ++i) {
                const float root = static_cast<float>(codes[first + i] - zero) * (1 / levels);
                out[i] = static_cast<Out>(largest * (Second ? root * root * root * root : root * std::fabs(root)));
            }
        }
    };

    GRAFT_HOST_DEVICE static constexpr Index group(Index) { return block; }
    static Index bytes(Index rows, Index cols) { return scale_bytes(rows * cols) + rows * cols; }
    static View view(std::byte* memory, Index rows, Index cols) {
        return {reinterpret_cast<float*>(memory), reinterpret_cast<std::uint8_t*>(memory + scale_bytes(rows * cols))};
    }

private:
    static Index scale_bytes(Index size) { return ceil_div(size, block) * Index{sizeof(float)}; }
};

}  // namespace graft
