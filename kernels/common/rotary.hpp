#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>

#include <graft/core/config.hpp>

namespace graft::kernels {

/// Writes pair `pair` of a table row, which is [cosines | sines]. The angle is rounded to T before its cosine is
/// taken, as transformers does; at long positions that rounding is visible in the logits.
template <std::floating_point T>
GRAFT_HOST_DEVICE void fill_rotation(T* row, Index pairs, Index pair, std::uint32_t position, const T* frequencies) {
    const T angle = static_cast<T>(position) * frequencies[pair];
    row[pair] = std::cos(angle);
    row[pairs + pair] = std::sin(angle);
}

}  // namespace graft::kernels
