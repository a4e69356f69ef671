// LLM.int8's weights: weight = code × the largest magnitude of its row / 127.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include <graft/quant/codebooks.hpp>

namespace graft {

struct Int8 {
    /// What a code of 1 stands for, as a share of its row's scale.
    static constexpr float unit = 1.F / 127;

    struct View {
        std::int8_t* codes;
        float* scales;  // one a row
        Index cols;

        GRAFT_HOST_DEVICE float scale(Index row) const { return scales[row]; }

        template <std::floating_point In>
        GRAFT_HOST_DEVICE void encode(Index first, Index count, const In* values) const {
            encode_under(scales[first / cols] = largest_magnitude(values, count), first, count, values);
        }

        /// Any part of a row whose largest magnitude is known.
        template <std::floating_point In>
        GRAFT_HOST_DEVICE void encode_under(float largest, Index first, Index count, const In* values) const {
            const float factor = 127 / (largest > 1e-35F ? largest : 1e-35F);
            std::int8_t* const out = codes + first;
            const Index sound =
                std::isfinite(largest) ? count : 0;  // else the scale spoils the row, whatever its codes
            for (Index i = 0; i < sound; ++i)
                out[i] = static_cast<std::int8_t>(std::rint(static_cast<float>(values[i]) * factor));
            for (Index i = sound; i < count; ++i) out[i] = 0;
        }

        template <Real Out>
        GRAFT_HOST_DEVICE void decode(Index first, Index count, Out* out) const {
            const float step = scales[first / cols] * unit;
            for (Index i = 0; i < count; ++i) out[i] = static_cast<Out>(codes[first + i] * step);
        }
    };

    GRAFT_HOST_DEVICE static constexpr Index group(Index cols) { return cols; }
    static Index bytes(Index rows, Index cols) { return code_bytes(rows, cols) + rows * Index{sizeof(float)}; }
    static View view(std::byte* memory, Index rows, Index cols) {
        return {reinterpret_cast<std::int8_t*>(memory), reinterpret_cast<float*>(memory + code_bytes(rows, cols)),
                cols};
    }

private:
    static Index code_bytes(Index rows, Index cols) { return round_up(rows * cols, alignof(float)); }
};

}  // namespace graft
