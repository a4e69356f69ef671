// The values that bitsandbytes' codes stand for, and the search for the nearest.
#pragma once

#include <concepts>
#include <cstdint>

#include <graft/core/numbers.hpp>

namespace graft {

/// N values indexed by code, and the same in ascending order for encoding.
template <int N>
struct Codebook {
    float values[N]{};
    std::uint8_t ascending[N]{};  // the codes, sorted by value
    float bounds[N - 1]{};        // the midpoints between neighbours in that order

    GRAFT_HOST_DEVICE constexpr explicit Codebook(const float (&by_code)[N]) {
        for (int code = 0; code < N; ++code) {
            values[code] = by_code[code];
            int rank = code;
            for (; rank > 0 && values[ascending[rank - 1]] > values[code]; --rank)
                ascending[rank] = ascending[rank - 1];
            ascending[rank] = static_cast<std::uint8_t>(code);
        }
        for (int i = 0; i + 1 < N; ++i) bounds[i] = (values[ascending[i]] + values[ascending[i + 1]]) / 2;
    }

    /// The nearest code to each value; a tie goes downward. Passing every bound needs no branch, so it vectorizes.
    template <int Count>
    GRAFT_HOST_DEVICE void nearest(const float (&scaled)[Count], std::uint8_t (&codes)[Count]) const {
        int found[Count];
        for (int& code : found) code = ascending[0];
        for (int rank = 1; rank < N; ++rank) {
            const float bound = bounds[rank - 1];
            const int code = ascending[rank];
            for (int i = 0; i < Count; ++i) found[i] = bound < scaled[i] ? code : found[i];
        }
        for (int i = 0; i < Count; ++i) codes[i] = static_cast<std::uint8_t>(found[i]);
    }
};

template <class C>
concept FourBitCodes = requires {
    { C::book() } -> std::same_as<const Codebook<16>&>;
};

/// Quantiles of the normal distribution, scaled to [-1, 1], with an exact zero.
struct NormalFloat4 {
    GRAFT_HOST_DEVICE static const Codebook<16>& book() {
        static constexpr Codebook<16> book{{-1.F, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F,
                                            -0.28444138169288635F, -0.18477343022823334F, -0.09105003625154495F, 0.F,
                                            0.07958029955625534F, 0.16093020141124725F, 0.24611230194568634F,
                                            0.33791524171829224F, 0.44070982933044434F, 0.5626170039176941F,
                                            0.7229568362236023F, 1.F}};
        return book;
    }
};

/// A sign, two exponent bits and one mantissa bit, scaled to [-1, 1].
struct Float4 {
    GRAFT_HOST_DEVICE static const Codebook<16>& book() {
        static constexpr Codebook<16> book{{0.F, 1.F / 192, 2.F / 3, 1.F, 1.F / 3, 1.F / 2, 1.F / 6, 1.F / 4,  //
                                            -0.F, -1.F / 192, -2.F / 3, -1.F, -1.F / 3, -1.F / 2, -1.F / 6, -1.F / 4}};
        return book;
    }
};

/// The 8-bit code of double quantization: seven decades, each with twice the entries of the one below.
struct DynamicFloat8 {
    GRAFT_HOST_DEVICE static const Codebook<256>& book() {
        static constexpr Codebook<256> book = [] {
            constexpr int zero = 127;
            float values[256]{};
            double decade = 1e-6;
            for (int entries = 1; entries <= 64; entries *= 2, decade *= 10) {
                for (int k = 0; k < entries; ++k) {
                    values[zero + entries + k] = static_cast<float>(decade * (0.1 + 0.9 * (k + 0.5) / entries));
                    values[zero - entries - k] = -values[zero + entries + k];
                }
            }
            values[255] = 1;
            return Codebook<256>{values};
        }();
        return book;
    }
};

/// A NaN wins, so that a broken weight is not quietly turned into a sound one. Magnitudes are ordered as their bits
/// are, and comparing integers vectorizes.
template <std::floating_point In>
GRAFT_HOST_DEVICE float largest_magnitude(const In* values, Index count) {
    std::int32_t largest = 0;
    for (Index i = 0; i < count; ++i) {
        const std::int32_t bits = cast_bits<std::int32_t>(static_cast<float>(values[i])) & 0x7fffffff;
        largest = bits > largest ? bits : largest;
    }
    return cast_bits<float>(largest);
}

/// Divides a block's `count` values, less the offset, by their largest magnitude, which it returns, and calls
/// take(first, codes) with the nearest code to each. Codes past `count` stand for zero.
///
/// They come in short runs, since a GPU sets aside the largest stack of any kernel for every thread that it can hold.
template <int Block, int N, std::floating_point In, class Take>
GRAFT_HOST_DEVICE float encode_block(const Codebook<N>& book, const In* values, Index count, float offset, Take take) {
    constexpr int run = Block < 64 ? Block : 64;
    float scaled[run];
    const auto read = [&](Index first) {
        if (count - first >= run) {  // a loop of known length vectorizes
            for (int i = 0; i < run; ++i) scaled[i] = static_cast<float>(values[first + i]) - offset;
        } else {
            for (int i = 0; i < run; ++i)
                scaled[i] = first + i < count ? static_cast<float>(values[first + i]) - offset : 0;
        }
    };
    read(0);
    float largest = largest_magnitude(scaled, run);
    for (Index first = run; Block > run && first < count; first += run) {
        read(first);
        const float both[]{largest, largest_magnitude(scaled, run)};
        largest = largest_magnitude(both, 2);
    }
    const float inverse = 1 / (largest > 1e-38F ? largest : 1e-38F);
    for (Index first = 0; first < Block && first < count; first += run) {
        if constexpr (Block > run) read(first);
        for (float& value : scaled) value *= inverse;
        std::uint8_t codes[run];
        book.nearest(scaled, codes);
        take(first, codes);
    }
    return largest;
}

}  // namespace graft
