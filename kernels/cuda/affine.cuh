// Reading raw ⊙ gain + bias, and giving its gradients, inside another kernel's walk down the rows.
#pragma once

#include <graft/kernels/common/arguments.hpp>
#include <graft/kernels/cuda/fp8_rows.cuh>

namespace graft::gpu {

/// One pack of an Affine's columns.
template <int W, Value T>
class AffineColumns {
public:
    __device__ AffineColumns(const Affine<T, float>& x, Index col)
        : raw_(x.raw), col_(col), gain_(load_or<W>(x.gain, col, 1)), bias_(load_or<W>(x.bias, col, 0)) {}

    __device__ Pack<W> raw(Index row) const { return load<W>(raw_[row] + col_); }
    __device__ Pack<W> finish(const Pack<W>& raw) const { return raw * gain_ + bias_; }
    __device__ Pack<W> operator()(Index row) const { return finish(raw(row)); }

protected:
    View<const T> raw_;
    Index col_;
    Pack<W> gain_, bias_;
};

/// An AffineGradient with room for its partial sums.
template <Value T>
struct AffineSums {
    View<T> raw;
    ColumnSums gain, bias;

    __device__ AffineSums into(View<T> other) const { return {other, gain, bias}; }

    void fold(Stream stream) const {
        gpu::fold(stream, gain);
        gpu::fold(stream, bias);
    }
};

/// The same columns in the backward pass.
template <int W, Value T>
class AffineColumnsBackward : public AffineColumns<W, T> {
public:
    __device__ AffineColumnsBackward(const AffineSums<T>& dx, const Affine<T, float>& x, Index col)
        : AffineColumns<W, T>(x, col), dx_(dx) {}

    /// For an op that is linear in its input, which keeps the raw values only for a gain's gradient.
    __device__ Pack<W> raw_if_needed(Index row) const {
        return dx_.gain.totals != nullptr ? this->raw(row) : Pack<W>::all(0);
    }

    /// Takes the gradient of a finished row.
    __device__ void add(Index row, const Pack<W>& gradient, const Pack<W>& raw) {
        d_gain_ = d_gain_ + gradient * raw;
        d_bias_ = d_bias_ + gradient;
        store(dx_.raw[row] + this->col_, gradient * this->gain_);
    }

    __device__ void give_sums(const Strip& strip) const {
        dx_.gain.give(strip, this->col_, d_gain_);
        dx_.bias.give(strip, this->col_, d_bias_);
    }

private:
    AffineSums<T> dx_;
    Pack<W> d_gain_{}, d_bias_{};
};

/// Gives the ColumnSums of `cols` columns for a walk: room(totals, walk, cols). They last until the op returns.
template <class F>
concept SumRoom = std::is_invocable_r_v<ColumnSums, F&, float*, const Walk&, Index>;

template <Value T>
AffineSums<T> with_sums(const AffineGradient<T, float>& dx, const Walk& walk, SumRoom auto& room) {
    return {dx.raw, room(dx.gain, walk, dx.raw.cols), room(dx.bias, walk, dx.raw.cols)};
}

template <Value T>
bool has_sums(const AffineGradient<T, float>& dx) {
    return dx.gain != nullptr || dx.bias != nullptr;
}

template <int W, Value T>
__global__ void finish_kernel(Walk walk, View<T> out, View<const T> residual, Affine<T, float> x) {
    const Strip strip = walk.mine();
    if (!strip) return;
    const AffineColumns<W, T> columns{x, strip.col};
    for (Index row = strip.first; row < strip.end; row += strip.step) {
        store(out[row] + strip.col, residual ? load<W>(residual[row] + strip.col) + columns(row) : columns(row));
    }
}

/// out = residual + raw ⊙ gain + bias. The residual may be empty.
template <Value T>
void finish(Stream stream, View<T> out, Input<T> residual, const Affine<T, float>& x) {
    Walk{out.rows, out.cols, all_fit_packs(out, residual, x)}.run(stream, finish_kernel<full_width, T>,
                                                                  finish_kernel<1, T>, out, residual, x);
}

template <int W, Value T, Cover C = Walk>
__global__ void finish_backward_kernel(C cover, AffineSums<T> dx, View<const T> dy, Affine<T, float> x) {
    cover.each(dx.raw, [&](const Strip& strip, View<T> out) {
        AffineColumnsBackward<W, T> columns{dx.into(out), x, strip.col};
        for (Index row = strip.first; row < strip.end; row += strip.step) {
            columns.add(row, load<W>(dy[row] + strip.col), columns.raw_if_needed(row));
        }
        columns.give_sums(strip);
    });
}

template <Value T>
void finish_backward(Stream stream, const AffineGradient<T, float>& dx, Input<T> dy, const Affine<T, float>& x,
                     SumRoom auto room) {
    const Walk walk{dy.rows, dy.cols, all_fit_packs(dx.raw, dy, x), has_sums(dx)};
    const AffineSums<T> sums = with_sums(dx, walk, room);
    run_and_round(stream, walk, dx.raw, finish_backward_kernel<full_width, T>, finish_backward_kernel<1, T>,
                  finish_backward_kernel<full_width, T, RoundingWalk>, sums, dy, x);
    sums.fold(stream);
}

}  // namespace graft::gpu
