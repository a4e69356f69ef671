#pragma once

#include <cstdint>

#include <graft/core/view.hpp>
#include <graft/kernels/common/update.hpp>
#include <graft/kernels/cuda/launch.cuh>

namespace graft::gpu {

/// Starts a step, given the gradients' sum of squares.
struct BeginUpdate {
    UpdateState* state;
    std::uint64_t* step_counter;
    double clip;
    Schedule schedule;

    __device__ void operator()(double sum_of_squares) const {
        state->advance(sum_of_squares, clip, schedule);
        ++*step_counter;
    }
};

template <UpdateRule Rule>
__global__ void update_kernel(Rule rule, const Segment<float>* segments, float* gradients, View<float> moments,
                              const UpdateState* state) {
    const Segment<float> segment = segments[blockIdx.x];
    float* const gradient = gradients + segment.offset;
    if (!state->applies()) {
        for (int i = threadIdx.x; i < segment.size; i += blockDim.x) gradient[i] = 0;
        return;
    }

    // A step's constants take powers in f64, which most GPUs are slow at, so one thread finds them.
    using Step = decltype(rule.template at<float>(*state, Tuning{}));
    __shared__ Step shared_step;
    if (threadIdx.x == 0) shared_step = rule.template at<float>(*state, segment.tuning);
    __syncthreads();
    const Step step = shared_step;
    const auto clip = static_cast<float>(state->gradient_scale);
    for (int i = threadIdx.x; i < segment.size; i += blockDim.x) {
        float moment[Rule::moments];
#pragma unroll
        for (int m = 0; m < Rule::moments; ++m) moment[m] = moments[m][segment.offset + i];
        segment.values[i] = step(segment.values[i], gradient[i] * clip, moment);
#pragma unroll
        for (int m = 0; m < Rule::moments; ++m) moments[m][segment.offset + i] = moment[m];
        gradient[i] = 0;
    }
}

/// Applies the step that `state` describes, unless it is to be skipped, and clears the gradients in the same pass.
template <UpdateRule Rule>
void update(Stream stream, const Rule& rule, View<const Segment<float>> segments, float* gradients, View<float> moments,
            const UpdateState* state) {
    launch(stream, {segments.cols}, update_kernel<Rule>, rule, segments.data, gradients, moments, state);
}

}  // namespace graft::gpu
