// How safetensors describes a tensor.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <graft/core/config.hpp>
#include <graft/core/error.hpp>
#include <graft/core/shape.hpp>

namespace graft {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian, and read unswapped");

// clang-format off
enum class DType {
    f4, f6_e2m3, f6_e3m2,
    boolean, u8, i8, f8_e5m2, f8_e4m3, f8_e8m0, f8_e4m3fnuz, f8_e5m2fnuz,
    i16, u16, f16, bf16,
    i32, u32, f32,
    c64, f64, i64, u64,
};

namespace detail {

struct DTypeTraits {
    std::string_view name;
    Index bits;
};

/// In the order of DType.
inline constexpr auto dtype_traits = std::to_array<DTypeTraits>({
    {"F4", 4}, {"F6_E2M3", 6}, {"F6_E3M2", 6},
    {"BOOL", 8}, {"U8", 8}, {"I8", 8}, {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8},
    {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8},
    {"I16", 16}, {"U16", 16}, {"F16", 16}, {"BF16", 16},
    {"I32", 32}, {"U32", 32}, {"F32", 32},
    {"C64", 64}, {"F64", 64}, {"I64", 64}, {"U64", 64},
});
// clang-format on
static_assert(dtype_traits.size() == static_cast<std::size_t>(DType::u64) + 1);

}  // namespace detail

/// The type's spelling in a file, such as "BF16".
constexpr std::string_view dtype_name(DType dtype) { return detail::dtype_traits[static_cast<int>(dtype)].name; }
constexpr Index dtype_bits(DType dtype) { return detail::dtype_traits[static_cast<int>(dtype)].bits; }

struct TensorInfo {
    DType dtype;
    /// Empty for a scalar. Not a Shape, since a file may hold tensors of any rank beside those that graft needs.
    std::vector<Index> shape;

    Index size() const {
        Index size = 1;
        for (const Index extent : shape) size *= extent;
        return size;
    }
    Index bytes() const { return size() * dtype_bits(dtype) / 8; }

    /// Such as "BF16 [576, 1536]".
    std::string string() const {
        std::string extents;
        for (const Index extent : shape) extents += message(extents.empty() ? "" : ", ", extent);
        return message(dtype_name(dtype), " [", extents, "]");
    }

    bool operator==(const TensorInfo&) const = default;
};

namespace detail {

/// Makes sure that size() and bytes() are exact. Errors begin with `where`.
inline void check_extents(const TensorInfo& info, std::string_view where) {
    Index size = 1;
    for (const Index extent : info.shape) {
        require(extent >= 0 && extent <= Shape::max_size / size, where, " has the impossible shape ", info);
        size *= std::max<Index>(extent, 1);
    }
    require(info.size() * dtype_bits(info.dtype) % 8 == 0, where, " is ", info, ", which does not fill whole bytes");
}

}  // namespace detail
}  // namespace graft
