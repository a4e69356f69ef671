// The 16-bit floating-point types. They store values; arithmetic happens in float.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>

#include <graft/core/config.hpp>

namespace graft {

/// std::bit_cast, which device code cannot call.
template <class To, class From>
requires(sizeof(To) == sizeof(From)) GRAFT_HOST_DEVICE To cast_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/// bfloat16: the upper half of a float. Conversion rounds to nearest, ties to even.
struct bf16 {
    std::uint16_t bits;

    bf16() = default;
    GRAFT_HOST_DEVICE explicit bf16(float value) {
        const auto wide = cast_bits<std::uint32_t>(value);
        const bool nan = (wide & 0x7fffffffU) > 0x7f800000U;
        bits = static_cast<std::uint16_t>(nan ? 0x7fc0U : (wide + 0x7fffU + ((wide >> 16) & 1U)) >> 16);
    }
    GRAFT_HOST_DEVICE operator float() const { return cast_bits<float>(std::uint32_t{bits} << 16); }
};

/// IEEE half precision, which graft reads from files and never computes in.
struct f16 {
    std::uint16_t bits;

    GRAFT_HOST_DEVICE operator float() const {
        const std::uint32_t sign = (bits & 0x8000U) << 16;
        const std::uint32_t rest = (bits & 0x7fffU) << 13;
        if ((bits & 0x7c00U) == 0x7c00U) return cast_bits<float>(sign | rest | 0x7f800000U);
        // Scaling by the difference of the exponent biases also normalizes subnormals.
        return cast_bits<float>(sign | rest) * 0x1p112F;
    }
};

/// A type that tensors compute or store weights in.
template <class T>
concept Real = std::floating_point<T> || std::same_as<T, bf16>;

/// It never stops early, so that the loop is vectorized.
template <std::floating_point T>
bool all_finite(std::span<const T> values) {
    int broken = 0;
    for (const T value : values) broken |= static_cast<int>(!std::isfinite(value));
    return broken == 0;
}

}  // namespace graft
