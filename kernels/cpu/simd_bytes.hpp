// Dot products of bytes, four to a lane: VNNI, AVX2's pair of multiply-adds, or Arm's sdot.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include <graft/core/numbers.hpp>
#include <graft/kernels/cpu/simd.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// add(sums, a, b) adds to each lane the products of its four bytes of a and b. Those of a are signed. Those of b
/// hold values from -b_levels to b_levels, plus b_offset, since x86 wants one operand unsigned.
struct ByteDot {
#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512VNNI__)
    static constexpr int b_levels = 127, b_offset = 128;
    static Words add(Words sums, Words a, Words b) {
        return Words(_mm512_dpbusd_epi32(__m512i(sums), __m512i(b), __m512i(a)));
    }
#elif defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BW__)
    // Without VNNI, pairs are summed in 16 bits. Seven-bit values of b cannot saturate them.
    static constexpr int b_levels = 63, b_offset = 64;
    static Words add(Words sums, Words a, Words b) {
        return sums + Words(_mm512_madd_epi16(_mm512_maddubs_epi16(__m512i(b), __m512i(a)), _mm512_set1_epi16(1)));
    }
#elif !defined(EIGEN_VECTORIZE_AVX512) && defined(__AVXVNNI__)
    static constexpr int b_levels = 127, b_offset = 128;
    static Words add(Words sums, Words a, Words b) {
        return Words(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(b), __m256i(a)));
    }
#elif !defined(EIGEN_VECTORIZE_AVX512) && defined(EIGEN_VECTORIZE_AVX2)
    static constexpr int b_levels = 63, b_offset = 64;
    static Words add(Words sums, Words a, Words b) {
        return sums + Words(_mm256_madd_epi16(_mm256_maddubs_epi16(__m256i(b), __m256i(a)), _mm256_set1_epi16(1)));
    }
#elif defined(EIGEN_VECTORIZE_NEON) && defined(__ARM_FEATURE_DOTPROD)
    static constexpr int b_levels = 127, b_offset = 0;
    static Words add(Words sums, Words a, Words b) {
        return Words(vdotq_s32(int32x4_t(sums), int8x16_t(a), int8x16_t(b)));
    }
#else
    static constexpr int b_levels = 0, b_offset = 0;
    static Words add(Words sums, Words a, Words b);
#endif

    static constexpr bool available = b_levels > 0;
};

template <class T>
requires std::is_trivially_copyable_v<T> T load_bits(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

inline Words repeat_word(const void* from) { return Words{} + load_bits<std::int32_t>(from); }

/// The nearest integers to values · factor, which must be small.
inline Words nearest_words(Simd<float> values, Simd<float> factor) {
    constexpr float rounder = 0x1.8p23F;  // adding it leaves the whole number in the low bits
    return cast_bits<Words>(fma(values, factor, Simd<float>(rounder))) - cast_bits<std::int32_t>(rounder);
}

inline void store_low_bytes(std::int8_t* to, Words words) {
    using Bytes [[gnu::vector_size(Simd<float>::width)]] = std::int8_t;
    const Bytes bytes = __builtin_convertvector(words, Bytes);
    std::memcpy(to, &bytes, sizeof bytes);
}

/// The entries of a table of 256 for up to a vector's worth of codes. Lanes beyond them hold some entry.
inline Simd<float> look_up_bytes(const float* table, const std::uint8_t* codes, Index count) {
#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BW__) && defined(__AVX512VL__)
    // Each permutation covers five bits of a code, and the other three choose among them. A gather is slower.
    const __m512i indices = _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((1U << count) - 1, codes));
    __m512 found[8];
#pragma GCC unroll 8
    for (Index i = 0; i < 8; ++i)
        found[i] =
            _mm512_permutex2var_ps(_mm512_loadu_ps(table + 32 * i), indices, _mm512_loadu_ps(table + 32 * i + 16));
#pragma GCC unroll 4
    for (int half = 4; half > 0; half /= 2) {
        const __mmask16 upper = _mm512_test_epi32_mask(indices, _mm512_set1_epi32(32 * half));
#pragma GCC unroll 4
        for (int i = 0; i < half; ++i) found[i] = _mm512_mask_blend_ps(upper, found[i], found[half + i]);
    }
    return Simd<float>::of(found[0]);
#else
    Floats found{};
#pragma GCC unroll 16
    for (int i = 0; i < Simd<float>::width; ++i) found[i] = table[codes[i < count ? i : 0]];
    return cast_bits<Simd<float>>(found);
#endif
}

/// 16 values from −1 to 1 as ByteDot's b wants them, in which to look up 4-bit codes.
class ByteTable {
public:
    explicit ByteTable(const float* values) {
        std::int8_t levels[std::max<std::size_t>(sizeof bytes_, 16)];  // again in each 16 bytes, where x86 looks
        for (std::size_t i = 0; i < sizeof levels; i += Simd<float>::width) {
            store_low_bytes(
                levels + i,
                nearest_words(Simd<float>::load(values + i % 16), Simd<float>(ByteDot::b_levels)) + ByteDot::b_offset);
        }
        bytes_ = load_bits<Words>(levels);
    }

    /// By the low half of each byte.
    Words look_up([[maybe_unused]] UnsignedWords codes) const {
        codes &= 0x0f0f0f0f;
#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BW__)
        return Words(_mm512_shuffle_epi8(__m512i(bytes_), __m512i(codes)));
#elif !defined(EIGEN_VECTORIZE_AVX512) && defined(EIGEN_VECTORIZE_AVX2)
        return Words(_mm256_shuffle_epi8(__m256i(bytes_), __m256i(codes)));
#elif defined(__aarch64__) && defined(EIGEN_VECTORIZE_NEON)
        return Words(vqtbl1q_u8(uint8x16_t(bytes_), uint8x16_t(codes)));
#else
        __builtin_trap();  // ByteDot is not available either
#endif
    }

private:
    Words bytes_;
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
