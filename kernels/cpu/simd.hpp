// One vector type for AVX2, AVX-512, NEON and whatever else Eigen knows. Only this file and simd_*.hpp name Eigen's
// packets or an instruction set.
#pragma once

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // packets as template arguments
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"  // GCC 12 misreads its own AVX-512 intrinsics
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>

#include <Eigen/Core>

#include <graft/core/numbers.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

namespace packets = Eigen::internal;

template <std::floating_point T>
struct Simd {
    using Packet = typename packets::packet_traits<T>::type;
    static constexpr int width = packets::packet_traits<T>::size;
#if defined(__AVX512F__) || defined(__aarch64__)
    static constexpr int registers = 32;
#else
    static constexpr int registers = 16;
#endif

    Packet packet;

    Simd() = default;
    explicit Simd(T value) : packet(packets::pset1<Packet>(value)) {}

    static Simd of(Packet packet) {
        Simd result;
        result.packet = packet;
        return result;
    }
    static Simd load(const T* from) { return of(packets::ploadu<Packet>(from)); }
    void store(T* to) const { packets::pstoreu(to, packet); }

    /// Fewer than `width` elements, with zeros after them. Nothing beyond them is touched.
    static Simd load_first(const T* from, Index count) {
        if constexpr (has_masks) {
            return of(packets::ploadu<Packet>(from, (1U << count) - 1));
        } else {
            T lanes[width]{};
            std::memcpy(lanes, from, count * sizeof(T));
            return load(lanes);
        }
    }

    void store_first(T* to, Index count) const {
        if constexpr (has_masks) {
            packets::pstoreu(to, packet, (1U << count) - 1);
        } else {
            std::memcpy(to, &packet, count * sizeof(T));
        }
    }

    /// first, first + 1, first + 2, ...
    static Simd counting_from(T first) { return of(packets::plset<Packet>(first)); }

    T sum() const { return packets::predux(packet); }
    /// The sum of each of a few vectors, with the steps across lanes shared.
    template <int Count>
    static void sum_each(const Simd (&vectors)[Count], T (&sums)[Count]) {
#ifdef EIGEN_VECTORIZE_AVX512
        if constexpr (std::same_as<T, float> && Count == 4) {
            const auto pair = [](__m512 a, __m512 b) { return _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b); };
            const __m512 ab = pair(vectors[0].packet, vectors[1].packet);
            const __m512 cd = pair(vectors[2].packet, vectors[3].packet);
            const __m512 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
            const __m512 halves = all + _mm512_shuffle_f32x4(all, all, 0x4e);
            return _mm_storeu_ps(sums, _mm512_castps512_ps128(halves) + _mm512_extractf32x4_ps(halves, 1));
        }
#endif
#pragma GCC unroll 4
        for (int i = 0; i < Count; ++i) sums[i] = vectors[i].sum();
    }

    T largest() const { return packets::predux_max(packet); }

    friend Simd operator+(Simd a, Simd b) { return of(packets::padd(a.packet, b.packet)); }
    friend Simd operator-(Simd a, Simd b) { return of(packets::psub(a.packet, b.packet)); }
    friend Simd operator*(Simd a, Simd b) { return of(packets::pmul(a.packet, b.packet)); }
    friend Simd operator/(Simd a, Simd b) { return of(packets::pdiv(a.packet, b.packet)); }
    friend Simd operator-(Simd a) { return of(packets::pnegate(a.packet)); }
    friend Simd fma(Simd a, Simd b, Simd c) { return of(packets::pmadd(a.packet, b.packet, c.packet)); }
    friend Simd max(Simd a, Simd b) { return of(packets::pmax(a.packet, b.packet)); }
    friend Simd sqrt(Simd x) { return of(packets::psqrt(x.packet)); }
    friend Simd tanh(Simd x) {
        return x.each([](T lane) { return std::tanh(lane); });
    }

    friend Simd if_above(Simd value, Simd bound, Simd above, Simd otherwise) {
        return of(packets::pselect(packets::pcmp_lt(bound.packet, value.packet), above.packet, otherwise.packet));
    }

    /// Exactly 0 below e⁻⁶⁰, which keeps subnormals, and their stalls, out of the products that follow a softmax.
    friend Simd exp(Simd x) {
        const Packet negligible = packets::pcmp_lt(x.packet, packets::pset1<Packet>(-60));
        return of(packets::pandnot(bounded_exp(of(packets::pandnot(x.packet, negligible))).packet, negligible));
    }

    friend Simd erf(Simd x) {
        if constexpr (std::same_as<T, float>) {
            // Abramowitz and Stegun 7.1.26, within 1.5e-7. Eigen keeps its own erf among its unsupported modules.
            const Simd t = Simd(1) / fma(Simd(0.3275911F), max(x, -x), Simd(1));
            Simd series(1.061405429F);
#pragma GCC unroll 4
            for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
                series = fma(series, t, Simd(term));
            }
            const Simd magnitude = Simd(1) - series * t * exp(-x * x);
            return if_above(x, Simd(0), magnitude, -magnitude);
        } else {
            return x.each([](T lane) { return std::erf(lane); });
        }
    }

    /// Transposes a square of width × width elements.
    static void transpose(const T* from, Index from_stride, T* to, Index to_stride) {
        transpose([=](int i) { return load(from + i * from_stride); }, to, to_stride);
    }

    [[gnu::flatten]] static void transpose(std::invocable<int> auto row, T* to, Index to_stride) {
        packets::PacketBlock<Packet, width> square;
#pragma GCC unroll 16
        for (int i = 0; i < width; ++i) square.packet[i] = row(i).packet;
        transpose_in_registers(square);
#pragma GCC unroll 16
        for (int i = 0; i < width; ++i) of(square.packet[i]).store(to + i * to_stride);
    }

private:
    static constexpr bool has_masks = packets::unpacket_traits<Packet>::masked_store_available;

    static void transpose_in_registers(packets::PacketBlock<Packet, width>& square) {
#ifdef EIGEN_VECTORIZE_AVX512
        if constexpr (std::same_as<T, float>) {
            // Four perfect shuffles, which are half the instructions of Eigen's way.
            const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
            for (int round = 0; round < 4; ++round) {
                Packet next[width];
#pragma GCC unroll 16
                for (int i = 0; i < width; ++i)
                    next[i] =
                        _mm512_permutex2var_ps(square.packet[i / 2], i % 2 == 0 ? low : high, square.packet[i / 2 + 8]);
#pragma GCC unroll 16
                for (int i = 0; i < width; ++i) square.packet[i] = next[i];
            }
            return;
        }
#endif
        packets::ptranspose(square);
    }

    /// eˣ = 2ⁿ · eʳ for x ≥ −60. As 2ⁿ cannot be subnormal, it is one shift, and this takes half of pexp's time.
    static Simd bounded_exp(Simd x) {
        if constexpr (std::same_as<T, float> && width > 1) {
            // Adding 1.5 · 2²³ rounds to a whole number, and leaves it in the low bits, with the exponent's bias.
            const Simd rounder(0x1.8p23F + 127);
            x = of(packets::pmin(x.packet, packets::pset1<Packet>(88)));  // in this order a NaN survives
            const Simd biased = fma(x, Simd(1.44269504F), rounder);
            using Integers = typename packets::unpacket_traits<Packet>::integer_packet;
            const Integers bits = packets::plogical_shift_left<23>(packets::preinterpret<Integers>(biased.packet));
            // ln 2 comes in two parts, the first with so few bits that its product is exact.
            const Simd n = biased - rounder;
            const Simd r = fma(n, Simd(-1.42860677e-6F), fma(n, Simd(-0.693145752F), x));
            Simd series(0.00137513821F);  // a least-squares fit, within 4e-9 of eʳ
#pragma GCC unroll 8
            for (const float term : {0.00836892343F, 0.0416695342F, 0.166665184F, 0.499999886F, 1.F, 1.F})
                series = fma(series, r, Simd(term));
            return series * of(packets::preinterpret<Packet>(bits));
        } else {
            return of(packets::pexp(x.packet));
        }
    }

    template <std::invocable<T> F>
    Simd each(F function) const {
        T lanes[width];
        store(lanes);
        for (T& lane : lanes) lane = function(lane);
        return load(lanes);
    }
};

/// 32-bit integers, as many as Simd<float> has lanes.
using Words [[gnu::vector_size(sizeof(Simd<float>))]] = std::int32_t;
using UnsignedWords [[gnu::vector_size(sizeof(Simd<float>))]] = std::uint32_t;
using Floats [[gnu::vector_size(sizeof(Simd<float>))]] = float;

inline Simd<float> to_floats(Words words) { return cast_bits<Simd<float>>(__builtin_convertvector(words, Floats)); }

template <class T>
concept Narrow = std::same_as<T, bf16> || std::same_as<T, std::int8_t>;

/// A vector's worth of narrower numbers.
template <Narrow T>
Simd<float> widen(const T* from) {
    constexpr bool half = std::same_as<T, bf16>;
#if defined(EIGEN_VECTORIZE_AVX512)
    const auto words = Words(half ? _mm512_cvtepi16_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)))
                                  : _mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
#elif defined(EIGEN_VECTORIZE_AVX2)
    const auto words = Words(half ? _mm256_cvtepi16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)))
                                  : _mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
#else
    std::conditional_t<half, std::int16_t, std::int8_t> narrow[Simd<float>::width];
    std::memcpy(narrow, from, sizeof narrow);
    Words words;
    for (int i = 0; i < Simd<float>::width; ++i) words[i] = narrow[i];
#endif
    return half ? cast_bits<Simd<float>>(UnsignedWords(words) << 16) : to_floats(words);
}

/// 16 floats, all multiplied by one scale, in which to look up 4-bit codes. Eigen has no table lookup.
class NibbleTable {
public:
#if defined(EIGEN_VECTORIZE_AVX2) || (defined(__aarch64__) && defined(EIGEN_VECTORIZE_NEON))
    static constexpr bool available = true;
#else
    static constexpr bool available = false;
#endif
    /// Whether the table fits one register, so that a look-up is a single permutation.
    static constexpr bool one_instruction = Simd<float>::width == 16;

    NibbleTable(const float* values, float scale) {
#pragma GCC unroll 4
        for (int i = 0; i < parts; ++i) part_[i] = V::load(values + i * V::width) * V(scale);
    }

    /// By the lowest four bits of each lane.
    Simd<float> look_up(UnsignedWords codes) const {
#if defined(EIGEN_VECTORIZE_AVX512)
        return V::of(_mm512_permutexvar_ps(__m512i(codes), part_[0].packet));
#elif defined(EIGEN_VECTORIZE_AVX2)
        const __m256 low = _mm256_permutevar8x32_ps(part_[0].packet, __m256i(codes));
        const __m256 high = _mm256_permutevar8x32_ps(part_[1].packet, __m256i(codes));
        return V::of(_mm256_blendv_ps(low, high, __m256(codes << 28)));
#elif defined(__aarch64__) && defined(EIGEN_VECTORIZE_NEON)
        const auto entries = [&](int i) { return vreinterpretq_u8_f32(part_[i].packet); };
        const uint8x16x4_t table{{entries(0), entries(1), entries(2), entries(3)}};
        return V::of(vreinterpretq_f32_u8(vqtbl4q_u8(table, uint8x16_t((codes & 15) * 0x04040404 + 0x03020100))));
#else
        static_cast<void>(codes);
        __builtin_trap();
#endif
    }

    /// A vector's worth of consecutive codes, the high half of each byte first.
    Simd<float> operator()(const std::uint8_t* codes) const {
#if defined(EIGEN_VECTORIZE_AVX512)
        const auto words =
            UnsignedWords(_mm512_mask_set1_epi32(_mm512_set1_epi32(word(codes)), 0xff00, word(codes + 4)));
        return look_up(words >> UnsignedWords{4, 0, 12, 8, 20, 16, 28, 24, 4, 0, 12, 8, 20, 16, 28, 24});
#elif defined(EIGEN_VECTORIZE_AVX2)
        return look_up(UnsignedWords(_mm256_set1_epi32(word(codes))) >> UnsignedWords{4, 0, 12, 8, 20, 16, 28, 24});
#elif defined(__aarch64__) && defined(EIGEN_VECTORIZE_NEON)
        return look_up(UnsignedWords(vdupq_n_u32(codes[0] | codes[1] << 8)) >> UnsignedWords{4, 0, 12, 8});
#else
        return look_up(UnsignedWords{codes[0]});
#endif
    }

private:
    using V = Simd<float>;
    static constexpr int parts = 16 / V::width;

    static std::int32_t word(const std::uint8_t* bytes) {
        std::int32_t bits = 0;
        std::memcpy(&bits, bytes, sizeof bits);
        return bits;
    }

    V part_[parts];
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu

#pragma GCC diagnostic pop
