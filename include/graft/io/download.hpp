// Bringing values to the host a few rows at a time, so that writing or checking a tensor needs no copy of it.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <graft/autograd/weight.hpp>
#include <graft/io/transpose.hpp>

namespace graft::detail {

inline Index rows_in_a_piece(Index cols) { return ceil_div(Index{1} << 16, cols); }

/// Passes a tensor's values to `use` a few rows at a time, or those of its transpose, with the index of the first.
template <Backend B, std::invocable<Index, std::span<const float>> Use>
void download_in_pieces(const WideTensor<B>& tensor, bool transposed, Use use) {
    const WideTensor<B> matrix = tensor.detached_reshape({tensor.rows(), tensor.cols()});
    const Index rows = transposed ? matrix.cols() : matrix.rows();
    const Index cols = matrix.size() / rows;
    const Index step = rows_in_a_piece(cols);
    for (Index first = 0; first < rows; first += step) {
        const Index count = std::min(step, rows - first);
        const auto wide = matrix.detached_slice(transposed ? Axis::cols : Axis::rows, first, count).to_vector();
        std::vector<float> piece(wide.begin(), wide.end());
        use(first * cols, transposed ? transpose(piece, count) : piece);
    }
}

/// The same for the values that a stored weight stands for.
template <Backend B, std::invocable<Index, std::span<const float>> Use>
void download_in_pieces(const Weight<B>& weight, bool transposed, Use use) {
    if (transposed) return download_in_pieces<B>(weight.decode(), true, use);
    const Index cols = weight.shape()[1];
    for (Index first = 0; first < weight.shape()[0]; first += rows_in_a_piece(cols)) {
        const auto wide = weight.decode(first, std::min(rows_in_a_piece(cols), weight.shape()[0] - first)).to_vector();
        use(first * cols, std::vector<float>(wide.begin(), wide.end()));
    }
}

}  // namespace graft::detail
