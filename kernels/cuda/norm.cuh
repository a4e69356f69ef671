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
__global__ void __launch_bounds__(max_row_threads)
    add_norm_kernel(View<T> normed, View<T> sum, View<const T> residual, Affine<T, float> pending,
                    NormWeights<float> norm, RoundedRows rounded) {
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
    if (rounded) round_row(rounded, row, normed[row]);
}

/// normed = norm(sum), where sum = residual + pending. With nothing pending, `sum` is not written.
template <Value T>
void add_norm(Stream stream, const RoundedView<T>& normed, View<T> sum, Input<T> residual,
              const Affine<T, float>& pending, const NormWeights<float>& norm) {
    const bool packed = all_fit_packs(normed, sum, residual, pending, norm.weight, norm.bias);
    launch(stream, row_grid(normed.rows, normed.cols), packed ? add_norm_kernel<full_width, T> : add_norm_kernel<1, T>,
           normed, sum, residual, pending, norm, RoundedRows::of(normed));
}

/// With u = dy ⊙ weight: dx = (u − x̂ · mean(u ⊙ x̂) − mean(u)) / deviation, the last term only if centered.
struct alignas(16) RowTerms {
    RowStatistics statistics;
    float mean_along, mean;
};

template <Value T>
struct NormSums {
    AffineSums<T> pending;
    ColumnSums weight, bias;
};

/// All that the backward kernels are given.
template <Value T>
struct NormBackward {
    NormGradients<T, float> d;
    NormSums<T> sums;
    View<const T> x;
    Affine<T, float> pending;
    NormWeights<float> norm;
    RoundedRows rounded;  // of the pending gradient
};

/// One pack of columns in the backward pass.
template <int W, Value T>
class NormColumns {
public:
    __device__ NormColumns(const NormBackward<T>& job, Index col)
        : job_(job), col_(col), weight_(load<W>(job.norm.weight + col)), branch_(job.sums.pending, job.pending, col) {}

    __device__ void add(Index row, const RowTerms& term) {
        const NormGradients<T, float>& d = job_.d;
        const Pack<W> dy = load<W>(d.normed[row] + col_);
        const Pack<W> unit = term.statistics.normalize(load<W>(job_.x[row] + col_));
        const Pack<W> d_sum = d.sum ? load<W>(d.sum[row] + col_) : Pack<W>::all(0);
        const Pack<W> raw = branch_.raw_if_needed(row);
        const Pack<W> dx =
            (dy * weight_ - term.mean - unit * term.mean_along) * term.statistics.inverse_deviation + d_sum;
        d_weight_ = d_weight_ + dy * unit;
        d_bias_ = d_bias_ + dy;
        if (d.pending.raw) branch_.add(row, dx, raw);
        if (d.pending.raw.data != d.residual.data) store(d.residual[row] + col_, dx);
    }

    __device__ void give_sums(const Strip& strip) const {
        branch_.give_sums(strip);
        job_.sums.weight.give(strip, col_, d_weight_);
        job_.sums.bias.give(strip, col_, d_bias_);
    }

private:
    const NormBackward<T>& job_;
    Index col_;
    Pack<W> weight_;
    AffineColumnsBackward<W, T> branch_;
    Pack<W> d_weight_{}, d_bias_{};
};

/// A block finds its row's terms. It notes them if there is room, and otherwise finishes the row from the cache.
template <int W, Value T>
__global__ void __launch_bounds__(max_row_threads)
    norm_rows_backward_kernel(const __grid_constant__ NormBackward<T> job, RowTerms* notes) {
    // From the last row up, which the product before it wrote last and the walk after it reads last.
    const Index row = job.x.rows - 1 - blockIdx.x;
    const T* const x = job.x[row];
    const Index cols = job.x.cols;
    // Barriers stand between the three reads, which would otherwise wait for the memory in turn.
    for_row_packs<W>(cols, [&](Index col) {
        prefetch(job.d.normed[row] + col);
        if (notes == nullptr && job.d.sum) prefetch(job.d.sum[row] + col);
    });
    const RowStatistics statistics = row_statistics<W>(x, cols, job.norm);
    float along = 0;
    float sum = 0;
    for_row_packs<W>(cols, [&](Index col) {
        const Pack<W> u = load<W>(job.d.normed[row] + col) * load<W>(job.norm.weight + col);
        along += (u * statistics.normalize(load<W>(x + col))).sum();
        sum += u.sum();
    });
    along = block_reduce(along);
    sum = job.norm.centered ? block_reduce(sum) : 0;
    const RowTerms terms{statistics, along / cols, sum / cols};
    if (notes == nullptr) {
        for_row_packs<W>(cols, [&](Index col) { NormColumns<W, T>{job, col}.add(row, terms); });
        if (job.rounded) round_row(job.rounded, row, job.d.pending.raw[row]);
    } else if (threadIdx.x == 0) {
        notes[row] = terms;
    }
}

template <int W, Value T>
__global__ void norm_columns_backward_kernel(Walk walk, const __grid_constant__ NormBackward<T> job,
                                             const RowTerms* notes) {
    const Strip strip = walk.mine();
    if (!strip) return;
    NormColumns<W, T> columns{job, strip.col};
    for (Index row = strip.first; row < strip.end; row += strip.step) columns.add(row, RowTerms{notes[row]});
    columns.give_sums(strip);
}

/// One pass along the rows and, only if columns are to be summed, one down them. `notes` has room for each row.
template <Value T>
void add_norm_backward(Stream stream, const NormGradients<T, float>& d, Input<T> sum, const Affine<T, float>& pending,
                       const NormWeights<float>& norm, RowTerms* notes, SumRoom auto room) {
    const bool packed = all_fit_packs(d.normed, d.sum, d.residual, d.pending.raw, sum, pending, norm.weight);
    const bool summed = has_sums(d.pending) || d.weight != nullptr || d.bias != nullptr;
    const Walk walk{sum.rows, sum.cols, packed, summed};
    const NormSums<T> sums{with_sums(d.pending, walk, room), room(d.weight, walk, sum.cols),
                           room(d.bias, walk, sum.cols)};
    const NormBackward<T> job{d, sums, sum, pending, norm, RoundedRows::of(d.pending.raw)};
    launch(stream, row_grid(sum.rows, sum.cols),
           packed ? norm_rows_backward_kernel<full_width, T> : norm_rows_backward_kernel<1, T>, job,
           summed ? notes : nullptr);
    if (!summed) return;
    walk.run(stream, norm_columns_backward_kernel<full_width, T>, norm_columns_backward_kernel<1, T>, job, notes);
    round_rows(stream, job.rounded, as_input(d.pending.raw));
    sums.pending.fold(stream);
    fold(stream, sums.weight);
    fold(stream, sums.bias);
}

}  // namespace graft::gpu
