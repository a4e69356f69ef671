// A dropout mask is a function of seed, step, module, example, position and column, and of nothing else. So
// splitting, packing or recomputing a batch, or changing device, cannot change it.
#pragma once

#include <concepts>
#include <cstdint>

#include <graft/core/random.hpp>

namespace graft {

/// Names a row by its example's index in the global batch and its position in that example.
struct RowId {
    std::uint32_t example;
    std::uint32_t position;
};

namespace kernels {

/// `module` is drawn from the seed. Without ids, each row is an example of its own.
GRAFT_HOST_DEVICE inline std::uint64_t dropout_key(std::uint64_t module, std::uint64_t step, const RowId* ids,
                                                   Index row) {
    const RowId id = ids != nullptr ? ids[row] : RowId{static_cast<std::uint32_t>(row), 0};
    return draw(draw(draw(module, step), id.example), id.position);
}

class DropoutMask {
public:
    explicit DropoutMask(double probability)
        : threshold_(static_cast<std::uint32_t>(probability * 0x1p32)), survivor_(1 / (1 - probability)) {}

    /// 32-bit arithmetic vectorizes everywhere. A stored run resumes exactly only while this stays as it is.
    GRAFT_HOST_DEVICE bool keeps(std::uint64_t row_key, std::uint32_t column) const {
        std::uint32_t bits = (column + static_cast<std::uint32_t>(row_key)) * 0x9e3779b1U;
        bits = (bits ^ (bits >> 16) ^ static_cast<std::uint32_t>(row_key >> 32)) * 0x85ebca6bU;
        bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
        return bits >= threshold_;
    }

    /// 1 / (1 - probability)
    template <std::floating_point T>
    GRAFT_HOST_DEVICE T survivor() const {
        return static_cast<T>(survivor_);
    }

    /// 0 for a dropped element, and survivor() for the rest.
    template <std::floating_point T>
    GRAFT_HOST_DEVICE T factor(std::uint64_t row_key, std::uint32_t column) const {
        return survivor<T>() * static_cast<T>(static_cast<std::int32_t>(keeps(row_key, column)));
    }

private:
    std::uint32_t threshold_;
    double survivor_;
};

}  // namespace kernels
}  // namespace graft
