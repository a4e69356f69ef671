#pragma once

#include <array>
#include <initializer_list>
#include <span>
#include <string>

#include <graft/core/config.hpp>
#include <graft/core/error.hpp>

namespace graft {

/// The extents of a tensor. Kernels see any shape as a matrix: the last extent is its columns, the rest its rows.
class Shape {
public:
    static constexpr int max_rank = 4;
    /// Keeps every byte count far from overflow.
    static constexpr Index max_size = Index{1} << 56;

    /// A scalar.
    Shape() = default;
    Shape(std::initializer_list<Index> extents) : Shape(std::span{extents.begin(), extents.size()}) {}
    [[gnu::noinline]] explicit Shape(std::span<const Index> extents) {
        require(extents.size() <= max_rank, "a shape has at most ", max_rank, " extents, not ", extents.size());
        Index size = 1;
        for (const Index extent : extents) {
            require(extent >= 0, "a shape cannot have the negative extent ", extent);
            require(extent <= max_size / size, "a shape cannot have more than 2^56 elements");
            size *= extent > 0 ? extent : 1;
            rows_ *= cols();
            extents_[rank_++] = extent;
        }
    }

    int rank() const { return rank_; }
    Index operator[](int axis) const { return extents_[axis]; }
    std::span<const Index> extents() const { return {extents_.data(), static_cast<std::size_t>(rank_)}; }

    Index cols() const { return rank_ == 0 ? 1 : extents_[rank_ - 1]; }
    Index rows() const { return rows_; }
    Index size() const { return rows() * cols(); }

    /// This shape with another last extent.
    [[gnu::noinline]] Shape with_cols(Index cols) const {
        auto extents = extents_;
        const int rank = rank_ == 0 ? 1 : rank_;
        extents[rank - 1] = cols;
        return Shape{std::span<const Index>{extents.data(), static_cast<std::size_t>(rank)}};
    }

    [[gnu::noinline]] bool operator==(const Shape&) const = default;

    std::string string() const {
        std::string text = "[";
        for (int axis = 0; axis < rank_; ++axis) text += message(axis == 0 ? "" : ", ", extents_[axis]);
        return text + "]";
    }

private:
    std::array<Index, max_rank> extents_{};
    Index rows_ = 1;
    int rank_ = 0;
};

}  // namespace graft
