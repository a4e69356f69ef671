#include <cmath>
#include <cstdint>
#include <limits>

#include <doctest/doctest.h>

#include <graft/core/numbers.hpp>

namespace graft::test {

TEST_CASE("bf16 rounds to nearest, ties to even, and keeps what is not finite") {
    CHECK(float{bf16{1 + 0x1p-8F}} == 1);
    CHECK(float{bf16{1 + 0x3p-8F}} == 1 + 0x1p-6F);
    CHECK(float{bf16{-1 - 0x1p-8F - 0x1p-20F}} == -1 - 0x1p-7F);
    CHECK(std::isinf(float{bf16{std::numeric_limits<float>::max()}}));
    CHECK(std::isnan(float{bf16{cast_bits<float>(0x7f800001U)}}));
    CHECK(std::isnan(float{bf16{cast_bits<float>(0xffffffffU)}}));
}

TEST_CASE("every f16 reads as IEEE 754 defines it") {
    int wrong = 0;
    for (int bits = 0; bits < 1 << 16; ++bits) {
        const int exponent = bits >> 10 & 31;
        const int fraction = bits & 1023;
        const double magnitude = exponent == 31  ? HUGE_VAL
                                 : exponent == 0 ? std::ldexp(fraction, -24)
                                                 : std::ldexp(1024 + fraction, exponent - 25);
        const float value = f16{static_cast<std::uint16_t>(bits)};
        const bool is_nan = exponent == 31 && fraction != 0;
        wrong += (is_nan ? std::isnan(value) : value == (bits >> 15 != 0 ? -magnitude : magnitude)) ? 0 : 1;
    }
    CHECK(wrong == 0);
}

}  // namespace graft::test
