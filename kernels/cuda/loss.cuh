#pragma once

#include <cfloat>

#include <graft/core/tokens.hpp>
#include <graft/kernels/cuda/reduce.cuh>

namespace graft::gpu {

template <int W, Value T>
__global__ void __launch_bounds__(max_row_threads)
    cross_entropy_kernel(float* losses, View<T> gradient, View<const T> logits, const Token* labels,
                         const float* weights) {
    const Index row = blockIdx.x;
    const Token label = labels[row];
    if (label == ignored_label) {
        if (threadIdx.x == 0) losses[row] = 0;
        if (gradient) for_row_packs<W>(logits.cols, [&](Index col) { store(gradient[row] + col, Pack<W>::all(0)); });
        return;
    }

    // Each thread sums against its own running peak, so that the row is read once for both.
    float own_peak = -FLT_MAX;
    float own_total = 0;
    for_row_packs<W>(logits.cols, [&](Index col) {
        const Pack<W> x = load<W>(logits[row] + col);
        const float before = own_peak;
#pragma unroll
        for (int i = 0; i < W; ++i) own_peak = fmaxf(own_peak, x[i]);
        own_total =
            own_total * expf(before - own_peak) + Pack<W>::of([&](int i) { return expf(x[i] - own_peak); }).sum();
    });
    const float chosen = logits[row][label];  // before the barriers, after which it may be overwritten
    const float peak = block_reduce(own_peak, Larger{});
    const float sum = block_reduce(own_total * expf(own_peak - peak));
    const float weight = *weights;
    if (threadIdx.x == 0) losses[row] = weight * (logf(sum) - (chosen - peak));
    if (!gradient) return;

    const float factor = weight / sum;
    for_row_packs<W>(logits.cols, [&](Index col) {
        const Pack<W> x = load<W>(logits[row] + col);
        store(gradient[row] + col,
              Pack<W>::of([&](int i) { return factor * expf(x[i] - peak) - (col + i == label ? weight : 0); }));
    });
}

/// losses[i] = weight · −log softmax(logits[i])[labels[i]], and its gradient unless that view is empty.
/// The gradient may overwrite the logits. An ignored label gives zeros.
template <Value T>
void cross_entropy(Stream stream, float* losses, View<T> gradient, Input<T> logits, const Token* labels,
                   const float* weight) {
    launch(stream, row_grid(logits.rows, logits.cols),
           all_fit_packs(gradient, logits) ? cross_entropy_kernel<full_width, T> : cross_entropy_kernel<1, T>, losses,
           gradient, logits, labels, weight);
}

}  // namespace graft::gpu
