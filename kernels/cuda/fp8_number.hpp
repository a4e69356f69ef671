// FP8 in its E4M3 form, and the scales that bring values into its range. This header needs no part of CUDA.
#pragma once

#include <cmath>
#include <cstdint>

#include <graft/core/numbers.hpp>
#include <graft/kernels/common/arguments.hpp>

namespace graft::gpu {

/// A sign, four bits of exponent with a bias of 7, and three of mantissa. It has no infinity.
struct fp8 {  // NOLINT(readability-identifier-naming): a number type, named as bf16 is
    static constexpr float largest = 448;
    static constexpr float least_normal = 0x1p-6F;

    std::uint8_t bits;

    /// Ties go to even. Whatever is too large, or no number, becomes the largest.
    GRAFT_HOST_DEVICE static fp8 nearest(float value) {
        // Scaling by the difference of the exponent biases also lines up the subnormals.
        const auto wide = cast_bits<std::uint32_t>(fminf(fabsf(value), largest) * 0x1p-120F);
        const std::uint32_t sign = (cast_bits<std::uint32_t>(value) >> 24) & 0x80U;
        return {static_cast<std::uint8_t>(sign | (wide + 0x7ffffU + ((wide >> 20) & 1U)) >> 20)};
    }

    GRAFT_HOST_DEVICE explicit operator float() const {
        return cast_bits<float>((bits & 0x80U) << 24 | (bits & 0x7fU) << 20) * 0x1p120F;
    }
};

/// |value|, with infinity for a NaN, which would otherwise lose every comparison.
GRAFT_HOST_DEVICE inline float magnitude(float value) { return fminf(fabsf(value), INFINITY); }

/// What to divide by so that magnitudes up to this fit. It is a power of two, so a value's rounding does not depend on
/// its neighbours unless it falls below the normal range. Infinity gives infinity, and so spoils the product.
GRAFT_HOST_DEVICE inline float fp8_scale(float largest_magnitude) {
    const auto least = cast_bits<std::uint32_t>(fmaxf(largest_magnitude / fp8::largest, 0x1p-100F));
    return cast_bits<float>((least + 0x7fffffU) & 0x7f800000U);
}

/// For map(): the scale for a largest magnitude.
struct ScaleOfLargest {
    GRAFT_HOST_DEVICE float operator()(float largest) const { return fp8_scale(largest); }
};

/// For map(): a product's result, with the scales of its row and of its weights undone.
struct Unscale {
    GRAFT_HOST_DEVICE float operator()(float result, float row_scale, float largest_weight) const {
        return result * (row_scale * fp8_scale(largest_weight));
    }
};

/// Row i stands for scales[i] · values[i]. Both lie in one block of memory.
struct RoundedRows {
    View<fp8> values{};
    float* scales = nullptr;

    static Index bytes(Index rows, Index cols) { return aligned(rows * cols) + aligned(rows * Index{sizeof(float)}); }

    /// Empty if the matrix has no rounded copy.
    template <class T>
    static RoundedRows of(const RoundedView<T>& matrix) {
        if (matrix.rounded == nullptr) return {};
        return {{reinterpret_cast<fp8*>(matrix.rounded), matrix.rows, matrix.cols, matrix.cols},
                reinterpret_cast<float*>(matrix.rounded + aligned(matrix.size()))};
    }

    GRAFT_HOST_DEVICE explicit operator bool() const { return scales != nullptr; }

private:
    static Index aligned(Index bytes) { return round_up(bytes, 256); }
};

/// A factor for each row and for each column of a product's result, in the device's memory; or neither.
struct ResultScales {
    const float* rows = nullptr;
    const float* cols = nullptr;
};

}  // namespace graft::gpu
