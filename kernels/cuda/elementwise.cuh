#pragma once

#include <cstdint>

#include <graft/core/tokens.hpp>
#include <graft/kernels/common/dropout.hpp>
#include <graft/kernels/cuda/reduce.cuh>

namespace graft::gpu {

inline Broadcast<float> as_input(Broadcast<float> value) { return value; }

template <class In>
concept MapInput = requires(In input) {
    gpu::as_input(input);
};

template <int W, Value T>
__device__ Pack<W> read(View<const T> input, Index row, Index col) {
    return load<W>(input[row] + col);
}

template <int W>
__device__ Pack<W> read(Broadcast<float> input, Index row, Index) {
    return Pack<W>::all(input.value[row * input.row_step]);
}

template <int W, class Function, std::same_as<Pack<W>>... Packs>
__device__ Pack<W> apply(const Function& function, const Packs&... packs) {
    Pack<W> result;
#pragma unroll
    for (int i = 0; i < W; ++i) result[i] = static_cast<float>(function(packs[i]...));
    return result;
}

template <int W, class Function, Value T, class... Inputs>
__global__ void map_kernel(Walk walk, Function function, View<T> out, Inputs... inputs) {
    const Strip strip = walk.mine();
    for (Index row = strip.first; strip && row < strip.end; row += strip.step) {
        store(out[row] + strip.col, gpu::apply<W>(function, gpu::read<W>(inputs, row, strip.col)...));
    }
}

/// out = function(inputs...), element by element and in f32. `out` may be one of the inputs.
template <class Function, Value T, MapInput... Inputs>
void map(Stream stream, Function function, View<T> out, Inputs... inputs) {
    using Kernel = void (*)(Walk, Function, View<T>, decltype(as_input(inputs))...);
    const Kernel packed = map_kernel<full_width, Function, T, decltype(as_input(inputs))...>;
    const Kernel single = map_kernel<1, Function, T, decltype(as_input(inputs))...>;
    Walk{out.rows, out.cols, all_fit_packs(out, inputs...)}.run(stream, packed, single, function, out,
                                                                as_input(inputs)...);
}

template <std::same_as<std::uint64_t> Key>
__global__ void dropout_keys_kernel(View<Key> keys, Key place, const Key* step, const RowId* rows) {
    const Index row = thread_index();
    if (row < keys.cols) keys.data[row] = kernels::dropout_key(place, *step, rows, row);
}

inline void dropout_keys(Stream stream, View<std::uint64_t> keys, std::uint64_t place, const std::uint64_t* step,
                         const RowId* rows) {
    launch(stream, Grid::of_threads(keys.cols), dropout_keys_kernel<std::uint64_t>, keys, place, step, rows);
}

template <int W, Value T>
__global__ void dropout_kernel(Walk walk, View<T> out, View<const T> in, const std::uint64_t* keys,
                               kernels::DropoutMask mask, bool accumulate) {
    const Strip strip = walk.mine();
    for (Index row = strip.first; strip && row < strip.end; row += strip.step) {
        const std::uint64_t key = keys[row];
        const Pack<W> values = load<W>(in[row] + strip.col);
        const Pack<W> before = accumulate ? load<W>(out[row] + strip.col) : Pack<W>::all(0);
        const Pack<W> factors = kept(Pack<W>::all(mask.survivor<float>()), mask, key, strip.col);
        store(out[row] + strip.col, values * factors + before);
    }
}

/// out = mask ⊙ in, or out += that.
template <Value T>
void dropout(Stream stream, View<T> out, Input<T> in, const RowDropout& rows, bool accumulate) {
    Walk{out.rows, out.cols, all_fit_packs(out, in)}.run(stream, dropout_kernel<full_width, T>, dropout_kernel<1, T>,
                                                         out, in, rows.keys, rows.mask, accumulate);
}

}  // namespace graft::gpu
