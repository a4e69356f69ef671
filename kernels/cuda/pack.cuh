// A few neighbouring elements of a row, held by one thread as floats and moved 16 bytes at a time.
//
// Kernels are written for a width W and exist twice: with full packs, and with single elements for any other shape.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <graft/core/numbers.hpp>
#include <graft/core/view.hpp>
#include <graft/kernels/common/arguments.hpp>
#include <graft/kernels/common/scalar.hpp>
#include <graft/kernels/cuda/ptx.cuh>
#include <graft/kernels/cuda/sizes.hpp>

namespace graft::gpu {

template <int W>
requires(W == 1 || W == full_width) struct Pack {
    float values[W];

    __device__ float& operator[](int i) { return values[i]; }
    __device__ float operator[](int i) const { return values[i]; }

    /// Element i is element(i).
    template <class Element>
    __device__ static Pack of(Element element) {
        Pack pack;
#pragma unroll
        for (int i = 0; i < W; ++i) pack[i] = static_cast<float>(element(i));
        return pack;
    }

    __device__ static Pack all(float value) {
        return of([&](int) { return value; });
    }

    __device__ Pack operator+(const Pack& other) const {
        return of([&](int i) { return values[i] + other[i]; });
    }
    __device__ Pack operator-(const Pack& other) const {
        return of([&](int i) { return values[i] - other[i]; });
    }
    __device__ Pack operator*(const Pack& other) const {
        return of([&](int i) { return values[i] * other[i]; });
    }
    __device__ Pack operator-(float other) const { return *this - all(other); }
    __device__ Pack operator*(float other) const { return *this * all(other); }

    __device__ float sum() const {
        float total = 0;
#pragma unroll
        for (int i = 0; i < W; ++i) total += values[i];
        return total;
    }
};

using FullPack = Pack<full_width>;

template <int W, Value T>
__device__ Pack<W> load(const T* from) {
    if constexpr (W == 1) {
        return {{static_cast<float>(*from)}};
    } else if constexpr (std::same_as<T, float>) {
        const float4 low = reinterpret_cast<const float4*>(from)[0];
        const float4 high = reinterpret_cast<const float4*>(from)[1];
        return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    } else {
        const uint4 bits = *reinterpret_cast<const uint4*>(from);
        const std::uint32_t pairs[]{bits.x, bits.y, bits.z, bits.w};
        return Pack<W>::of(
            [&](int i) { return __uint_as_float(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xffff0000U); });
    }
}

/// From column `col` of a vector that may be null.
template <int W>
__device__ Pack<W> load_or(const float* vector, Index col, float absent) {
    return vector != nullptr ? load<W>(vector + col) : Pack<W>::all(absent);
}

template <int W, Value T>
__device__ void store(T* to, const Pack<W>& pack) {
    if constexpr (W == 1) {
        *to = static_cast<T>(pack[0]);
    } else if constexpr (std::same_as<T, float>) {
        reinterpret_cast<float4*>(to)[0] = {pack[0], pack[1], pack[2], pack[3]};
        reinterpret_cast<float4*>(to)[1] = {pack[4], pack[5], pack[6], pack[7]};
    } else {
        *reinterpret_cast<uint4*>(to) = {round_pair(pack[0], pack[1]), round_pair(pack[2], pack[3]),
                                         round_pair(pack[4], pack[5]), round_pair(pack[6], pack[7])};
    }
}

/// The pack that starts at this column of a row, with zeros for what is dropped and nothing scaled.
template <int W>
__device__ Pack<W> kept(const Pack<W>& pack, const kernels::DropoutMask& mask, std::uint64_t row_key, Index col) {
    return Pack<W>::of([&](int i) { return mask.keeps(row_key, static_cast<std::uint32_t>(col) + i) ? pack[i] : 0; });
}

inline bool fits_packs(Broadcast<float>) { return true; }

template <Value T>
bool fits_packs(const Affine<T, float>& x) {
    return fits_packs(x.raw) && fits_packs(x.gain) && fits_packs(x.bias);
}

template <class... Parts>
bool all_fit_packs(const Parts&... parts) {
    return (fits_packs(parts) && ...);
}

}  // namespace graft::gpu
