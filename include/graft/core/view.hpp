#pragma once

#include <concepts>
#include <type_traits>

#include <graft/core/config.hpp>

namespace graft {

/// A matrix in someone else's memory. Each row is contiguous, and rows lie `stride` elements apart.
template <class T>
requires std::is_trivially_copyable_v<T>
struct View {
    T* data = nullptr;
    Index rows = 0;
    Index cols = 0;
    Index stride = 0;

    GRAFT_HOST_DEVICE T* operator[](Index row) const { return data + row * stride; }
    GRAFT_HOST_DEVICE Index size() const { return rows * cols; }
    GRAFT_HOST_DEVICE bool contiguous() const { return stride == cols || rows <= 1; }
    GRAFT_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

    bool operator==(const View&) const = default;

    GRAFT_HOST_DEVICE View row_range(Index first, Index count) const { return {(*this)[first], count, cols, stride}; }
    GRAFT_HOST_DEVICE View col_range(Index first, Index count) const { return {data + first, rows, count, stride}; }

    template <std::same_as<const T> U>
    GRAFT_HOST_DEVICE operator View<U>() const {
        return {data, rows, cols, stride};
    }
};

/// A view that a kernel only reads. It takes no part in deduction, so a writable view converts to it.
template <class T>
using Input = std::type_identity_t<View<const T>>;

enum class Axis { rows, cols };

}  // namespace graft
