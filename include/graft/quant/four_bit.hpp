// bitsandbytes' 4-bit formats: weight = code value × the largest magnitude of its block.
//
// Blocks cover the flattened matrix and may cross rows. An even-indexed element takes the high half of its byte.
#pragma once

#include <cstddef>
#include <cstdint>

#include <graft/core/numbers.hpp>
#include <graft/quant/codebooks.hpp>

namespace graft {

/// How each block's scale is kept: as a float, or in 8 bits ("double quantization").
enum class Scales { f32, quantized };

template <FourBitCodes Codes, int Block = 64, Scales Kept = Scales::quantized>
struct FourBit {
    static_assert(Block >= 32 && Block <= 4096 && (Block & (Block - 1)) == 0,
                  "a 4-bit block is a power of two from 32 to 4096");
    static constexpr bool nested = Kept == Scales::quantized;
    static constexpr int scale_run = 256;

    struct View {
        std::uint8_t* codes;
        float* scales;              // one a block; if nested, the mean scale and then one a run of blocks
        std::uint8_t* scale_codes;  // if nested, one a block

        GRAFT_HOST_DEVICE static const Codebook<16>& book() { return Codes::book(); }

        GRAFT_HOST_DEVICE float scale(Index block) const {
            if constexpr (nested) {
                return DynamicFloat8::book().values[scale_codes[block]] * scales[1 + block / scale_run] + scales[0];
            } else {
                return scales[block];
            }
        }

        GRAFT_HOST_DEVICE int code(Index index) const { return (codes[index / 2] >> (index % 2 == 0 ? 4 : 0)) & 15; }

        template <Real Out>
        GRAFT_HOST_DEVICE void decode(Index first, Index count, Out* out) const {
            const float factor = scale(first / Block);
            for (Index i = 0; i < count; ++i) out[i] = static_cast<Out>(book().values[code(first + i)] * factor);
        }

        template <std::floating_point In>
        GRAFT_HOST_DEVICE float encode(Index first, Index count, const In* values) const {
            const float largest = encode_block<Block>(book(), values, count, 0, [&](Index from, const auto& nearest) {
                constexpr Index run = sizeof nearest;
                std::uint8_t pairs[run / 2];
                for (Index i = 0; i < run / 2; ++i) pairs[i] = nearest[2 * i] << 4 | nearest[2 * i + 1];
                memcpy(codes + (first + from) / 2, pairs, count - from < run ? ceil_div(count - from, 2) : run / 2);
            });
            if constexpr (!nested) scales[first / Block] = largest;
            return largest;
        }

        GRAFT_HOST_DEVICE void encode_scales(Index first, Index count, const float* block_scales,
                                             float mean) const requires nested {
            const auto take = [&](Index from, const auto& nearest) {
                constexpr Index run = sizeof nearest;
                memcpy(scale_codes + first + from, nearest, count - from < run ? count - from : run);
            };
            scales[1 + first / scale_run] =
                encode_block<scale_run>(DynamicFloat8::book(), block_scales, count, mean, take);
            if (first == 0) scales[0] = mean;
        }
    };

    GRAFT_HOST_DEVICE static constexpr Index group(Index) { return Block; }

    static Index bytes(Index rows, Index cols) {
        const Index size = rows * cols;
        return code_bytes(size) + scale_bytes(size) + (nested ? ceil_div(size, Block) : 0);
    }

    static View view(std::byte* memory, Index rows, Index cols) {
        std::byte* scales = memory + code_bytes(rows * cols);
        return {reinterpret_cast<std::uint8_t*>(memory), reinterpret_cast<float*>(scales),
                reinterpret_cast<std::uint8_t*>(scales + scale_bytes(rows * cols))};
    }

private:
    static Index code_bytes(Index size) { return round_up(ceil_div(size, 2), alignof(float)); }
    static Index scale_bytes(Index size) {
        const Index blocks = ceil_div(size, Block);
        return (nested ? 1 + ceil_div(blocks, scale_run) : blocks) * Index{sizeof(float)};
    }
};

using NF4 = FourBit<NormalFloat4>;
using FP4 = FourBit<Float4>;

}  // namespace graft
