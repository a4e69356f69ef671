// Whole-matrix passes over a stored weight: encoding it, decoding it and measuring it.
#pragma once

#include <cstdint>

#include <graft/core/tokens.hpp>
#include <graft/kernels/cuda/reduce.cuh>
#include <graft/quant/four_bit.hpp>
#include <graft/quant/int8.hpp>
#include <graft/quant/storage.hpp>

namespace graft::gpu {

template <StoragePolicy S>
__global__ void encode_kernel(typename S::View view, Index group, Index first, Index count, const float* values,
                              [[maybe_unused]] float* scales) {
    const Index start = thread_index() * group;
    if (start >= count) return;
    if constexpr (NestedStorage<S>) {
        scales[(first + start) / group] = view.encode(first + start, smaller(group, count - start), values + start);
    } else {
        view.encode(first + start, smaller(group, count - start), values + start);
    }
}

/// A block for each row, which is too long for one thread.
template <std::same_as<Int8::View> Rows>
__global__ void encode_rows_kernel(Rows view, Index first, const float* values) {
    const Index share = ceil_div(view.cols, block_size);
    const Index col = smaller(threadIdx.x * share, view.cols);
    const Index count = smaller(share, view.cols - col);
    const Index start = blockIdx.x * view.cols + col;
    const float largest = block_reduce(largest_magnitude(values + start, count), [](float a, float b) {
        const float both[]{a, b};
        return largest_magnitude(both, 2);
    });
    if (threadIdx.x == 0) view.scales[(first + start) / view.cols] = largest;
    view.encode_under(largest, first + start, count, values + start);
}

/// Encodes `count` values from element `first` on, which starts a group. A nested storage's scales go to `scales`.
template <StoragePolicy S>
void encode(Stream stream, typename S::View view, Index group, Index first, Index count, const float* values,
            float* scales) {
    if constexpr (std::same_as<S, Int8>) {
        launch(stream, {count / group}, encode_rows_kernel<Int8::View>, view, first, values);
    } else {
        // A piece has few groups, so small blocks spread them over more of the GPU.
        launch(stream, {ceil_div(count, group * warp_size), warp_size}, encode_kernel<S>, view, group, first, count,
               values, scales);
    }
}

template <NestedStorage S>
__global__ void encode_scales_kernel(typename S::View view, const float* scales, Index count, const float* mean) {
    const Index first = thread_index() * S::scale_run;
    if (first < count) view.encode_scales(first, smaller<Index>(S::scale_run, count - first), scales + first, *mean);
}

template <NestedStorage S>
void encode_scales(Stream stream, typename S::View view, const float* scales, Index count, const float* mean) {
    launch(stream, {ceil_div(count, Index{S::scale_run} * warp_size), warp_size}, encode_scales_kernel<S>, view, scales,
           count, mean);
}

/// Decodes a pack that starts at a multiple of W within one group. A storage may overload this with a faster way.
template <int W, StoragePolicy S>
__device__ Pack<W> decode_pack(const S*, const typename S::View& view, Index first) {
    Pack<W> pack;
    view.decode(first, W, pack.values);
    return pack;
}

template <int W, FourBitCodes Codes, int Block, Scales Kept>
requires(W == full_width) __device__ Pack<W> decode_pack(const FourBit<Codes, Block, Kept>*,
                                                         const typename FourBit<Codes, Block, Kept>::View& view,
                                                         Index first) {
    const auto index = static_cast<std::uint64_t>(first);  // unsigned, so that dividing is a shift
    const std::uint32_t codes = reinterpret_cast<const std::uint32_t*>(view.codes)[index / W];
    const float scale = view.scale(static_cast<Index>(index / Block));
    return Pack<W>::of([&](int i) { return Codes::book().values[(codes >> 4 * (i ^ 1)) & 15] * scale; });
}

template <int W>
requires(W == full_width) __device__ Pack<W> decode_pack(const Int8*, const Int8::View& view, Index first) {
    auto codes = *reinterpret_cast<const std::uint64_t*>(view.codes + first);  // one load in place of eight
    Pack<W> pack;
    Int8::View{reinterpret_cast<std::int8_t*>(&codes), view.scales + first / view.cols, W}.decode(0, W, pack.values);
    return pack;
}

/// Starts the bytes of this element on their way to the cache, if their place is known.
template <StoragePolicy S>
__device__ void prefetch_element(const S*, const typename S::View&, Index) {}

template <FourBitCodes Codes, int Block, Scales Kept>
__device__ void prefetch_element(const FourBit<Codes, Block, Kept>*,
                                 const typename FourBit<Codes, Block, Kept>::View& view, Index index) {
    prefetch(view.codes + index / 2);
    if constexpr (Kept == Scales::quantized) prefetch(view.scale_codes + index / Block);
}

/// The two kinds of matrix that kernels read: encoded by a storage policy, or plain with any stride.
template <StoragePolicy S>
struct Encoded {
    typename S::View view;
    Index rows, cols;

    bool packs() const { return all_fit_packs(cols, S::group(cols)); }

    template <int W>
    __device__ Pack<W> read(Index row, Index col) const {
        return decode_pack<W>(static_cast<const S*>(nullptr), view, row * cols + col);
    }
    __device__ void ahead(Index row, Index col) const {
        prefetch_element(static_cast<const S*>(nullptr), view, row * cols + col);
    }
};

template <Value T>
struct Plain : View<const T> {
    bool packs() const { return fits_packs(View<const T>{*this}); }

    template <int W>
    __device__ Pack<W> read(Index row, Index col) const {
        return load<W>((*this)[row] + col);
    }
    __device__ void ahead(Index row, Index col) const { prefetch((*this)[row] + col); }
};

template <class M>
concept Readable = requires(const M matrix) {
    { matrix.packs() } -> std::same_as<bool>;
    Index{matrix.rows + matrix.cols};
};

template <int W, Value T, Readable M>
__global__ void decode_kernel(Walk walk, View<T> out, M matrix, const Token* ids) {
    const Strip strip = walk.mine();
    for (Index row = strip.first; strip && row < strip.end; row += strip.step) {
        store(out[row] + strip.col, matrix.template read<W>(ids != nullptr ? ids[row] : row, strip.col));
    }
}

/// Row i of `out` is row ids[i] of the matrix, or row i without ids.
template <Value T, Readable M>
void decode(Stream stream, View<T> out, const M& matrix, const Token* ids) {
    Walk{out.rows, out.cols, fits_packs(out) && matrix.packs()}.run(stream, decode_kernel<full_width, T, M>,
                                                                    decode_kernel<1, T, M>, out, matrix, ids);
}

template <Readable M>
__global__ void squared_norms_kernel(float* out, M matrix, bool of_rows) {
    const Index line = warp_index();
    if (line >= (of_rows ? matrix.rows : matrix.cols)) return;
    float sum = 0;
    for (Index i = lane_index(); i < (of_rows ? matrix.cols : matrix.rows); i += warp_size) {
        const float value = matrix.template read<1>(of_rows ? line : i, of_rows ? i : line)[0];
        sum += value * value;
    }
    sum = warp_reduce(sum);
    if (lane_index() == 0) out[line] = sum;
}

/// The sum of squares of each row, or of each column. It runs once for a weight, so it is plain.
template <Readable M>
void squared_norms(Stream stream, float* out, const M& matrix, Axis each) {
    const bool of_rows = each == Axis::rows;
    launch(stream, Grid::of_warps(of_rows ? matrix.rows : matrix.cols), squared_norms_kernel<M>, out, matrix, of_rows);
}

template <int Run>
__global__ void product_diagonal_kernel(float* out, View<const float> a, View<const float> b) {
    const Index i = thread_index() / Run;
    float sum = 0;
    for (Index k = thread_index() % Run; i < a.rows && k < a.cols; k += Run) sum += a[i][k] * b[k][i];
    sum = warp_reduce<Run>(sum);
    if (i < a.rows && thread_index() % Run == 0) out[i] = sum;
}

/// out[i] = Σₖ a[i][k] · b[k][i]
inline void product_diagonal(Stream stream, float* out, View<const float> a, View<const float> b) {
    constexpr int lanes_each = 8;  // so that a warp reads runs of both matrices
    launch(stream, Grid::of_threads(a.rows * lanes_each), product_diagonal_kernel<lanes_each>, out, a, b);
}

}  // namespace graft::gpu
