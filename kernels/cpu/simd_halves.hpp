// Products of bf16 numbers, two to a lane, summed in f32: AVX-512's dot products, or AMX's tiles.
//
// A pair travels as the bits of one float, so that views, panels and the register tile serve unchanged.
#pragma once

#include <cstdint>

#include <graft/core/view.hpp>
#include <graft/kernels/cpu/simd.hpp>

#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BF16__) && defined(__AMX_BF16__) && defined(__linux__)
#define GRAFT_AMX
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace graft::cpu {
inline namespace GRAFT_ISA {

struct HalfDot {
    using V = Simd<float>;

#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BF16__)
    static constexpr bool available = true;

    /// The values of `first` and then of `second`, rounded.
    static V narrow(V first, V second) { return cast_bits<V>(_mm512_cvtne2ps_pbh(second.packet, first.packet)); }

    /// Lane i holds even[i] and odd[i], rounded.
    static V pair(V even, V odd) {
        const UnsignedWords order =
            UnsignedWords{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001 + (16 << 16);
        return cast_bits<V>(_mm512_permutexvar_epi16(__m512i(order), cast_bits<__m512i>(narrow(even, odd))));
    }

    static V add(V sums, V a, V b) {
        return V::of(_mm512_dpbf16_ps(sums.packet, cast_bits<__m512bh>(a), cast_bits<__m512bh>(b)));
    }

    /// Bytes, each in a half of its own.
    static UnsignedWords spread(const void* bytes) {
        return UnsignedWords(_mm512_cvtepu8_epi16(_mm256_loadu_si256(static_cast<const __m256i*>(bytes))));
    }

    /// The two codes of the same byte of each word, at the bottom of a half each. The byte's high code comes first.
    static UnsignedWords split_byte(UnsignedWords words, unsigned byte) {
        const UnsignedWords places = UnsignedWords{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12} + byte;
        const __m512i twice = _mm512_shuffle_epi8(__m512i(words), __m512i(places * 0x10001));
        return UnsignedWords(_mm512_srlv_epi16(twice, _mm512_set1_epi32(4)));
    }

    /// By the lowest five bits of each half.
    static V look_up(V table, UnsignedWords codes) {
        return cast_bits<V>(_mm512_permutexvar_epi16(__m512i(codes), cast_bits<__m512i>(table)));
    }
#else
    static constexpr bool available = false;
    static UnsignedWords spread(const void* bytes);
    static UnsignedWords split_byte(UnsignedWords words, unsigned byte);
    static V look_up(V table, UnsignedWords codes);
    static V narrow(V first, V second);
    static V pair(V even, V odd);
    static V add(V sums, V a, V b);
#endif
};

/// AMX's registers, as 2 × 2 tiles of 16 × 16 sums, for the length of a scope.
class MatrixUnit {
public:
    static constexpr Index size = 32;
    /// The pairs that one instruction takes from each row.
    static constexpr Index depth = 16;

#ifdef GRAFT_AMX
    static constexpr bool available = true;

    /// Linux has a process ask before it uses the tiles, since they make its threads' saved state 8 KiB larger.
    static bool permit() {
        constexpr long request_permission = 0x1023, tile_data = 18;
        return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
    }

    MatrixUnit() {
        struct alignas(64) {
            std::uint8_t palette = 1, start_row = 0, reserved[14]{};
            std::uint16_t row_bytes[16]{64, 64, 64, 64, 64, 64, 64, 64};
            std::uint8_t rows[16]{16, 16, 16, 16, 16, 16, 16, 16};
        } config;
        touches(&config);
        _tile_loadconfig(&config);
    }
    MatrixUnit(const MatrixUnit&) = delete;
    MatrixUnit& operator=(const MatrixUnit&) = delete;
    ~MatrixUnit() { _tile_release(); }

    /// c = a · [left | right], where a has `size` rows, and each half of b has 16 columns and a.cols rows.
    static void multiply(float (&c)[size][size], View<const float> a, const float* left, const float* right,
                         Index b_stride) {
        touches(c);
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
        for (Index k = 0; k < a.cols; k += depth) {
            _tile_loadd(4, a[0] + k, a.stride * 4);
            _tile_loadd(6, left + k * b_stride, b_stride * 4);
            _tile_dpbf16ps(0, 4, 6);
            _tile_loadd(7, right + k * b_stride, b_stride * 4);
            _tile_dpbf16ps(1, 4, 7);
            _tile_loadd(5, a[16] + k, a.stride * 4);
            _tile_dpbf16ps(2, 5, 6);
            _tile_dpbf16ps(3, 5, 7);
        }
        _tile_stored(0, &c[0][0], sizeof c[0]);
        _tile_stored(1, &c[0][16], sizeof c[0]);
        _tile_stored(2, &c[16][0], sizeof c[0]);
        _tile_stored(3, &c[16][16], sizeof c[0]);
        touches(c);
    }

private:
    /// GCC's tile intrinsics do not tell it all the memory that they read.
    static void touches(const void* memory) { asm volatile("" : : "r"(memory) : "memory"); }
#else
    static constexpr bool available = false;
    static bool permit() { return true; }
    static void multiply(float (&c)[size][size], View<const float> a, const float* left, const float* right,
                         Index b_stride);
#endif
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
