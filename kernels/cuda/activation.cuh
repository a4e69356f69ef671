// y = f(x), or y = f(gate) ⊙ up where the input's rows are [gate | up] and so twice as wide as the output's.
#pragma once

#include <graft/kernels/common/activation.hpp>
#include <graft/kernels/cuda/affine.cuh>
#include <graft/kernels/cuda/quick.cuh>

namespace graft::gpu {

template <int W>
struct ActivatedPack {
    Pack<W> value, slope;
};

template <Activation Kind, Value T, int W>
__device__ ActivatedPack<W> activate_pack(const Pack<W>& x) {
    using Number = std::conditional_t<std::same_as<T, bf16>, Quick, float>;
    ActivatedPack<W> result;
#pragma unroll
    for (int i = 0; i < W; ++i) {
        const kernels::Activated<Number> each = kernels::activate<Kind>(Number(x[i]));
        result.value[i] = static_cast<float>(each.value);
        result.slope[i] = static_cast<float>(each.slope);
    }
    return result;
}

template <int W, Activation Kind, Value T, Cover C = Walk>
__global__ void activate_kernel(C cover, View<T> y, Affine<T, float> x) {
    cover.each(y, [&](const Strip& strip, View<T> out) {
        const bool gated = x.raw.cols > y.cols;
        const AffineColumns<W, T> gate{x, strip.col};
        const AffineColumns<W, T> up{x, strip.col + (gated ? y.cols : 0)};
        for (Index row = strip.first; row < strip.end; row += strip.step) {
            const Pack<W> input = gate(row);
            const Pack<W> factor = up(row);  // read even if unused, so that no branch stands between the two loads
            const Pack<W> value = activate_pack<Kind, T>(input).value;
            store(out[row] + strip.col, gated ? value * factor : value);
        }
    });
}

template <Activation Kind, Value T>
void activate(Stream stream, const RoundedView<T>& y, const Affine<T, float>& x) {
    run_and_round(stream, {y.rows, y.cols, all_fit_packs(y, x)}, y, activate_kernel<full_width, Kind, T>,
                  activate_kernel<1, Kind, T>, activate_kernel<full_width, Kind, T, RoundingWalk>, y, x);
}

template <int W, Activation Kind, Value T, Cover C = Walk>
__global__ void activate_backward_kernel(C cover, AffineSums<T> dx, View<const T> dy, Affine<T, float> x) {
    cover.each(dx.raw, [&](const Strip& strip, View<T> out) {
        const bool gated = x.raw.cols > dy.cols;
        AffineColumnsBackward<W, T> gate{dx.into(out), x, strip.col};
        AffineColumnsBackward<W, T> up{dx.into(out), x, strip.col + (gated ? dy.cols : 0)};
        for (Index row = strip.first; row < strip.end; row += strip.step) {
            const Pack<W> raw_gate = gate.raw(row);
            const Pack<W> raw_up = up.raw(row);
            const Pack<W> gradient = load<W>(dy[row] + strip.col);
            const ActivatedPack<W> f = activate_pack<Kind, T>(gate.finish(raw_gate));
            gate.add(row, gated ? gradient * f.slope * up.finish(raw_up) : gradient * f.slope, raw_gate);
            if (gated) up.add(row, gradient * f.value, raw_up);
        }
        gate.give_sums(strip);
        if (gated) up.give_sums(strip);
    });
}

template <Activation Kind, Value T>
void activate_backward(Stream stream, const AffineGradient<T, float>& dx, Input<T> dy, const Affine<T, float>& x,
                       SumRoom auto room) {
    const Walk walk{dy.rows, dy.cols, all_fit_packs(dx.raw, dy, x), has_sums(dx)};
    const AffineSums<T> sums = with_sums(dx, walk, room);
    run_and_round(stream, walk, dx.raw, activate_backward_kernel<full_width, Kind, T>,
                  activate_backward_kernel<1, Kind, T>, activate_backward_kernel<full_width, Kind, T, RoundingWalk>,
                  sums, dy, x);
    sums.fold(stream);
}

}  // namespace graft::gpu
