// Rotary positions: within each of the first `heads` heads, elements j and j + d/2 turn by the row's angle j.
// The columns after those heads, the values, pass through.
#pragma once

#include <graft/kernels/common/dropout.hpp>
#include <graft/kernels/common/rotary.hpp>
#include <graft/kernels/cuda/affine.cuh>

namespace graft::gpu {

template <std::floating_point T>
__global__ void rotary_table_kernel(View<T> table, const RowId* rows, const T* frequencies) {
    const Index pairs = table.cols / 2;
    const Index row = thread_index() / pairs;
    if (row >= table.rows) return;
    kernels::fill_rotation(table[row], pairs, thread_index() % pairs, rows[row].position, frequencies);
}

inline void rotary_table(Stream stream, View<float> table, const RowId* rows, const float* frequencies) {
    launch(stream, Grid::of_threads(table.size() / 2), rotary_table_kernel<float>, table, rows, frequencies);
}

/// The columns of one thread: two packs that turn together, or one that passes through.
template <int W>
struct Turn {
    bool turns;
    Index angle, first, second;

    /// The walk's columns are the first halves of the heads, and then the values.
    __device__ Turn(Index col, Index pairs, Index heads)
        : turns(col < heads * pairs),
          angle(turns ? col % pairs : 0),
          first(turns ? 2 * col - angle : col + heads * pairs),
          second(turns ? first + pairs : first) {}

    /// Forward, or with a `direction` of -1 back.
    __device__ void operator()(Pack<W>& a, Pack<W>& b, View<const float> table, Index row, float direction) const {
        if (!turns) return;
        const Pack<W> cosine = load<W>(table[row] + angle);
        const Pack<W> sine = load<W>(table[row] + table.cols / 2 + angle) * direction;
        const Pack<W> turned = a * cosine - b * sine;
        b = b * cosine + a * sine;
        a = turned;
    }
};

/// In place and with nothing pending, the values need not be touched.
template <Value T>
Index walked_cols(View<T> out, Input<T> in, const Affine<T, float>& x, Index turned_pairs) {
    return out.data == in.data && x.gain == nullptr && x.bias == nullptr ? turned_pairs : out.cols - turned_pairs;
}

template <int W, Value T>
__global__ void rotary_kernel(Walk walk, View<T> y, Affine<T, float> x, View<const float> table, Index heads) {
    const Strip strip = walk.mine();
    if (!strip) return;
    const Turn<W> turn{strip.col, table.cols / 2, heads};
    const AffineColumns<W, T> first{x, turn.first};
    const AffineColumns<W, T> second{x, turn.second};
    for (Index row = strip.first; row < strip.end; row += strip.step) {
        Pack<W> a = first(row);
        Pack<W> b = second(row);
        turn(a, b, table, row, 1);
        store(y[row] + turn.first, a);
        if (turn.turns) store(y[row] + turn.second, b);
    }
}

template <Value T>
void rotary(Stream stream, View<T> y, const Affine<T, float>& x, View<const float> table, Index heads) {
    const Index pairs = table.cols / 2;
    const Walk walk{y.rows, walked_cols(y, x.raw, x, heads * pairs), all_fit_packs(y, x, table, pairs)};
    walk.run(stream, rotary_kernel<full_width, T>, rotary_kernel<1, T>, y, x, table, heads);
}

template <int W, Value T, Cover C = Walk>
__global__ void rotary_backward_kernel(C cover, AffineSums<T> dx, View<const T> dy, Affine<T, float> x,
                                       View<const float> table, Index heads) {
    cover.each(dx.raw, [&](const Strip& strip, View<T> out) {
        const Turn<W> turn{strip.col, table.cols / 2, heads};
        AffineColumnsBackward<W, T> first{dx.into(out), x, turn.first};
        AffineColumnsBackward<W, T> second{dx.into(out), x, turn.second};
        for (Index row = strip.first; row < strip.end; row += strip.step) {
            Pack<W> a = load<W>(dy[row] + turn.first);
            Pack<W> b = load<W>(dy[row] + turn.second);
            const Pack<W> raw_a = first.raw_if_needed(row);
            const Pack<W> raw_b = second.raw_if_needed(row);
            turn(a, b, table, row, -1);
            first.add(row, a, raw_a);
            if (turn.turns) second.add(row, b, raw_b);
        }
        first.give_sums(strip);
        if (turn.turns) second.give_sums(strip);
    });
}

template <Value T>
void rotary_backward(Stream stream, const AffineGradient<T, float>& dx, Input<T> dy, const Affine<T, float>& x,
                     View<const float> table, Index heads, SumRoom auto room) {
    const Index pairs = table.cols / 2;
    const bool every_column = has_sums(dx) || dx.raw.rounded != nullptr;
    const Index cols = every_column ? dy.cols - heads * pairs : walked_cols(dx.raw, dy, x, heads * pairs);
    const Walk walk{dy.rows, cols, all_fit_packs(dx.raw, dy, x, table, pairs), has_sums(dx)};
    const AffineSums<T> sums = with_sums(dx, walk, room);
    run_and_round(stream, walk, dx.raw, rotary_backward_kernel<full_width, T>, rotary_backward_kernel<1, T>,
                  rotary_backward_kernel<full_width, T, RoundingWalk>, sums, dy, x, table, heads);
    sums.fold(stream);
}

}  // namespace graft::gpu
