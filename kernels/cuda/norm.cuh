// RMS and layer norm, fused with the residual addition before them.
#pragma once

#include <graft/kernels/cuda/affine.cuh>

namespace graft::gpu {

/// x̂ = (x − mean) · inverse_deviation
struct RowStatistics {
    float mean, inverse_deviation;

    template <int W>
    __device__ Pack<W> normalize(const Pack<W>& x) const {
        return (x - mean) * inverse_deviation;
    }
};

/// Found by a whole block. The row stays in cache between passes.
template <int W, Value T>
__device__ RowStatistics row_statistics(const T* x, Index cols, const NormWeights<float>& norm) {
    float mean = 0;
    if (norm.centered) {
        for_row_packs<W>(cols, [&](Index col) { mean += load<W>(x + col).sum(); });
        mean = block_reduce(mean) / cols;
    }
    float squares = 0;
    for_row_packs<W>(cols, [&](Index col) {
        const Pack<W> deviation = load<W>(x + col) - mean;
        squares += (deviation * deviation).sum();
    });
    return {mean, rsqrtf(block_reduce(squares) / cols + static_cast<float>(norm.epsilon))};
}

template <int W, Value T>
__global__ void __launch_bounds__(max_row_threads) add_norm_kernel(View<T> normed, View<T> sum, View<const T> residual,
                                                                   Affine<T, float> pending, NormWeights<float> norm) {
    const Index row = blockIdx.x;
    if (pending.raw) {
        for_row_packs<W>(normed.cols, [&](Index col) {
            store(sum[row] + col, load<W>(residual[row] + col) + AffineColumns<W, T>{pending, col}(row));
        });
    }
    // The sum is read back as it was rounded, so that rebuilding `normed` from it gives the same bits.
    const T* const x = pending.raw ? sum[row] : residual[row];
    const RowStatistics statistics = row_statistics<W>(x, normed.cols, norm);
    for_row_packs<W>(normed.cols, [&](Index col) {
        const Pack<W> scaled = statistics.normalize(load<W>(x + col)) * load<W>(norm.weight + col);
        store(normed[row] + col, scaled + load_or<W>(norm.bias, col, 0));
    });
}

/// normed = norm(sum), where sum = residual + pending. With nothing pending, `sum` is not written.
template <Value T>
void add_norm(Stream stream, View<T> normed, View<T> sum, Input<T> residual, const Affine<T, float>& pending,
              const NormWeights<float>& norm) {
    const bool packed = all_fit_packs(normed, sum, residual, pending, norm.weight, norm.bias);
    launch(stream, row_grid(normed.rows, normed.cols), packed ? add_norm_kernel<full_width, T> : add_norm_kernel<1, T>,
           normed, sum, residual, pending, norm);
}

/// With u = dy ⊙ weight: dx = (u − x̂ · mean(u ⊙ x̂) − mean(u)) / deviation, the last term only if centered.
struct alignas(16) RowTerms {
    RowStatistics statistics;
    float mean_along, mean;
};

template <int W, Value T>
__global__ void __launch_bounds__(max_row_threads)
    row_terms_kernel(RowTerms* terms, View<const T> dy, View<const T> x, NormWeights<float> norm) {
    const Index row = blockIdx.x;
    const RowStatistics statistics = row_statistics<W>(x[row], x.cols, norm);
    float along = 0;
    float sum = 0;
    for_row_packs<W>(x.cols, [&](Index col) {
        const Pack<W> u = load<W>(dy[row] + col) * load<W>(norm.weight + col);
        along += (u * statistics.normalize(load<W>(x[row] + col))).sum();
        sum += u.sum();
    });
    along = block_reduce(along);
    sum = norm.centered ? block_reduce(sum) : 0;
    if (threadIdx.x == 0) terms[row] = {statistics, along / x.cols, sum / x.cols};
}

template <Value T>
struct NormSums {
    AffineSums<T> pending;
    ColumnSums weight, bias;
};

template <int W, Value T>
__global__ void add_norm_backward_kernel(Walk walk, NormGradients<T, float> d, NormSums<T> sums, View<const T> x,
                                         Affine<T, float> pending, const float* weights, const RowTerms* terms) {
    const Strip strip = walk.mine();
    if (!strip) return;
    const Index col = strip.col;
    const Pack<W> weight = load<W>(weights + col);
    AffineColumnsBackward<W, T> branch{sums.pending, pending, col};
    Pack<W> d_weight{};
    Pack<W> d_bias{};
    for (Index row = strip.first; row < strip.end; row += strip.step) {
        const RowTerms term = terms[row];
        const Pack<W> dy = load<W>(d.normed[row] + col);
        const Pack<W> unit = term.statistics.normalize(load<W>(x[row] + col));
        const Pack<W> d_sum = d.sum ? load<W>(d.sum[row] + col) : Pack<W>::all(0);
        const Pack<W> raw = branch.raw_if_needed(row);
        const Pack<W> dx =
            (dy * weight - term.mean - unit * term.mean_along) * term.statistics.inverse_deviation + d_sum;
        d_weight = d_weight + dy * unit;
        d_bias = d_bias + dy;
        if (d.pending.raw) branch.add(row, dx, raw);
        if (d.pending.raw.data != d.residual.data) store(d.residual[row] + col, dx);
    }
    branch.give_sums(strip);
    sums.weight.give(strip, col, d_weight);
    sums.bias.give(strip, col, d_bias);
}

/// One pass along the rows, and one down the columns. `terms` has room for each row.
template <Value T>
void add_norm_backward(Stream stream, const NormGradients<T, float>& d, Input<T> sum, const Affine<T, float>& pending,
                       const NormWeights<float>& norm, RowTerms* terms, SumRoom auto room) {
    const bool packed = all_fit_packs(d.normed, d.sum, d.residual, d.pending.raw, sum, pending, norm.weight);
    const Walk walk{sum.rows, sum.cols, packed, has_sums(d.pending) || d.weight != nullptr || d.bias != nullptr};
    const NormSums<T> sums{with_sums(d.pending, walk, room), room(d.weight, walk, sum.cols),
                           room(d.bias, walk, sum.cols)};
    launch(stream, row_grid(sum.rows, sum.cols), packed ? row_terms_kernel<full_width, T> : row_terms_kernel<1, T>,
           terms, d.normed, sum, norm);
    walk.run(stream, add_norm_backward_kernel<full_width, T>, add_norm_backward_kernel<1, T>, d, sums, sum, pending,
             norm.weight, terms);
    sums.pending.fold(stream);
    fold(stream, sums.weight);
    fold(stream, sums.bias);
}

}  // namespace graft::gpu
