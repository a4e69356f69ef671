// What a storage policy is: the bits of a frozen matrix, and how values get in and out of them.
//
// The matrix is flattened and cut into groups of group(cols) elements; the last group may be short.
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

#include <graft/core/config.hpp>

namespace graft {

template <class S>
concept StoragePolicy = std::is_trivially_copyable_v<typename S::View> &&
    requires(const typename S::View view, std::byte* memory, Index n, const float* values, float* out) {
    { S::bytes(n, n) } -> std::same_as<Index>;                    // (rows, cols)
    { S::group(n) } -> std::same_as<Index>;                       // (cols)
    { S::view(memory, n, n) } -> std::same_as<typename S::View>;  // (memory, rows, cols)
    view.encode(n, n, values);                                    // (first, count, values): one whole group
    view.decode(n, n, out);                                       // (first, count, out): any run within one group
};

/// A storage that compresses its groups' scales in turn. Its encode() returns the group's scale. Once every group
/// is done, encode_scales() receives them in runs of `scale_run`, with the mean of all.
template <class S>
concept NestedStorage = StoragePolicy<S> && requires(const typename S::View view, Index n, const float* scales) {
    { S::scale_run } -> std::convertible_to<Index>;
    view.encode_scales(n, n, scales, 0.F);  // (first, count, scales, mean)
};

}  // namespace graft
