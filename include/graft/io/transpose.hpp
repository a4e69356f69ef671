#pragma once

#include <span>
#include <vector>

#include <graft/core/config.hpp>

namespace graft {

/// The transpose of a row-major matrix on the host, for files that keep it the other way round.
inline std::vector<float> transpose(std::span<const float> values, Index cols) {
    const Index rows = std::ssize(values) / cols;
    std::vector<float> result(values.size());
    for (Index row = 0; row < rows; ++row) {
        for (Index col = 0; col < cols; ++col) result[col * rows + row] = values[row * cols + col];
    }
    return result;
}

}  // namespace graft
