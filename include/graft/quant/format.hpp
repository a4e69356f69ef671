// Names for the storages that a file can hold, so that they can be chosen at run time.
#pragma once

#include <concepts>

#include <graft/quant/dense.hpp>
#include <graft/quant/four_bit.hpp>
#include <graft/quant/int8.hpp>
#include <graft/quant/storage.hpp>

namespace graft {

/// Four bits without double quantization.
using PlainNF4 = FourBit<NormalFloat4, 64, Scales::f32>;
using PlainFP4 = FourBit<Float4, 64, Scales::f32>;

/// `other` is any type that f32 holds without loss, or a policy that has no name here.
enum class Format { other, bf16, nf4, fp4, plain_nf4, plain_fp4, int8 };

constexpr bool is_quantized(Format format) { return format != Format::other && format != Format::bf16; }

template <StoragePolicy S>
inline constexpr Format format_of = std::same_as<S, DenseOf<bf16>> ? Format::bf16
                                    : std::same_as<S, NF4>         ? Format::nf4
                                    : std::same_as<S, FP4>         ? Format::fp4
                                    : std::same_as<S, PlainNF4>    ? Format::plain_nf4
                                    : std::same_as<S, PlainFP4>    ? Format::plain_fp4
                                    : std::same_as<S, Int8>        ? Format::int8
                                                                   : Format::other;

/// Calls `use` with the policy of this name.
template <std::invocable<NF4> Use>
auto with_policy(Format format, Use use) {
    switch (format) {
        case Format::bf16: return use(DenseOf<bf16>{});
        case Format::nf4: return use(NF4{});
        case Format::fp4: return use(FP4{});
        case Format::plain_nf4: return use(PlainNF4{});
        case Format::plain_fp4: return use(PlainFP4{});
        case Format::int8: return use(Int8{});
        default: return use(DenseOf<float>{});
    }
}

}  // namespace graft
