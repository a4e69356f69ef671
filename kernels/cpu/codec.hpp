// A matrix in any storage, with the storage's type erased. One call decodes a whole rectangle, so the indirection
// costs nothing measurable, and every kernel exists once for all storages.
#pragma once

#include <algorithm>
#include <cstddef>

#include <graft/core/view.hpp>
#include <graft/kernels/cpu/few_rows.hpp>
#include <graft/kernels/cpu/nibble_columns.hpp>
#include <graft/quant/dense.hpp>
#include <graft/quant/four_bit.hpp>
#include <graft/quant/int8.hpp>
#include <graft/quant/storage.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// Calls use(at, values) for each vector of a run within one group. A storage may overload this with a faster way.
template <std::floating_point T, StoragePolicy S, class Use>
void stream_run(S, const typename S::View& view, Index first, Index count, Use use) {
    // Pieces of a known size, decoded where nothing can alias them, are what the compiler vectorizes.
    constexpr Index piece = 64;
    T values[piece];
    Index done = 0;
    const auto pass_on = [&](Index size) {
        view.decode(first + done, size, values);
        for_vectors<T>(size, [&](auto at) { use(at.moved(done), at.load(values)); });
    };
    for (; done + piece <= count; done += piece) pass_on(piece);
    if (done < count) pass_on(count - done);
}

template <std::same_as<float> T, FourBitCodes Codes, int Block, Scales Kept, class Use>
requires(NibbleTable::available) void stream_run(FourBit<Codes, Block, Kept>,
                                                 const typename FourBit<Codes, Block, Kept>::View& view, Index first,
                                                 Index count, Use use) {
    using V = Simd<float>;
    const auto decode_short = [&](Index done, Index size) {
        float values[V::width]{};
        view.decode(first + done, size, values);
        use(ShortVector<float>{done, size}, V::load(values));
    };
    Index done = first & 1;
    if (done != 0) decode_short(0, 1);
    const NibbleTable table{Codes::book().values, view.scale(first / Block)};
    const std::uint8_t* codes = view.codes + (first + done) / 2;
#pragma GCC unroll 4
    for (; done + V::width <= count; done += V::width, codes += V::width / 2)
        use(WholeVector<float>{done}, table(codes));
    if (done < count) decode_short(done, count - done);
}

template <std::same_as<float> T, class Use>
void stream_run(DenseOf<bf16>, const DenseOf<bf16>::View& view, Index first, Index count, Use use) {
    for_vectors<T>(count, [&](auto at) { use(at, at.load(view.values + first)); });
}

template <std::same_as<float> T, class Use>
void stream_run(Int8, const Int8::View& view, Index first, Index count, Use use) {
    const Simd<T> step(view.scales[first / view.cols] * Int8::unit);
    for_vectors<T>(count, [&](auto at) { use(at, at.load(view.codes + first) * step); });
}

/// Calls run(first, count, done) for each part of `count` elements from `start` on that lies within one group.
template <std::invocable<Index, Index, Index> Run>
void for_runs(Index start, Index count, Index group, Run run) {
    if (start < 0) __builtin_unreachable();  // so that dividing by a power of two is one shift
    Index index = ceil_div(start, group);
    const Index head = std::min(index * group - start, count);
    if (head > 0) run(start, head, 0);
    // With the whole group's size spelled out, the compiler unrolls the usual case.
    for (; (index + 1) * group <= start + count; ++index) run(index * group, group, index * group - start);
    if (index * group < start + count) run(index * group, start + count - index * group, index * group - start);
}

/// Starts fetching the bytes of a short run. A storage may overload this to say where they are.
template <StoragePolicy S>
void prefetch_run(S, const typename S::View&, Index, Index) {}

template <Real Stored>
void prefetch_run(DenseOf<Stored>, const typename DenseOf<Stored>::View& view, Index first, Index count) {
    prefetch(view.values + first, count);
}

inline void prefetch_run(Int8, const Int8::View& view, Index first, Index count) {
    prefetch(view.codes + first, count);
}

template <FourBitCodes Codes, int Block, Scales Kept>
void prefetch_run(FourBit<Codes, Block, Kept>, const typename FourBit<Codes, Block, Kept>::View& view, Index first,
                  Index count) {
    prefetch(view.codes + first / 2, count / 2);
}

template <class S>
inline constexpr bool has_nibble_columns = false;

template <FourBitCodes Codes, int Block, Scales Kept>
inline constexpr bool has_nibble_columns<FourBit<Codes, Block, Kept>> =
    NibbleTable::available&& Block == NibbleColumns::group;

template <std::floating_point T>
class Codec {
public:
    Codec() = default;
    explicit Codec(View<const T> dense) : matrix_(dense) {}

    template <StoragePolicy S>
    static Codec of(std::byte* memory, Index rows, Index cols) {
        if constexpr (std::same_as<S, DenseOf<T>>) {
            return Codec{{reinterpret_cast<const T*>(memory), rows, cols, cols}};
        } else {
            Codec codec{{nullptr, rows, cols, cols}};
            codec.memory_ = memory;
            codec.decode_ = &decode_as<S>;
            if constexpr (requires(FewRows<T> block) { multiply_in_place(S{}, S::view(memory, rows, cols), block); }) {
                if (fits_in_place(S{}, cols)) codec.in_place_ = &multiply_as<S>;
            }
            if constexpr (std::same_as<T, float> && has_nibble_columns<S>) {
                if (cols % NibbleColumns::group == 0) codec.columns_ = &columns_as<S>;
            }
            return codec;
        }
    }

    Index rows() const { return matrix_.rows; }
    Index cols() const { return matrix_.cols; }

    /// The values themselves if they are stored as T, and an empty view otherwise.
    View<const T> dense() const { return matrix_; }

    /// The rectangle at (row, col) that is as large as `room`: in place if it is stored as T, else decoded there.
    View<const T> read(Index row, Index col, View<T> room) const {
        if (decode_ == nullptr) return matrix_.row_range(row, room.rows).col_range(col, room.cols);
        decode_(*this, row, col, room);
        return room;
    }

    void decode(Index row, Index col, View<T> out) const {
        const View<const T> values = read(row, col, out);
        if (values.data == out.data) return;
        for (Index i = 0; i < out.rows; ++i) std::copy_n(values[i], out.cols, out[i]);
    }

    void multiply(const FewRows<T>& block) const {
        if (dense()) return block.multiply(matrix_.data, matrix_.stride);
        if (in_place_ != nullptr) return in_place_(*this, block);
        const Index depth = block.a.cols;
        block.for_strips(dot_tile_rows, [&](DotTarget<T> part, Range some) {
            const View<T> room{block.scratch, some.count, depth, round_up(depth, Simd<T>::width)};
            dot_rows(part, block.a, PlainRows<T>{read(some.first, block.first_col, room)}, Lookahead{room.data, 0});
        });
    }

    bool has_columns() const { return columns_ != nullptr; }

    /// Up to a vector's worth of rows, each in a lane.
    NibbleColumns columns(Range rows, Range depth, float* room) const { return columns_(*this, rows, depth, room); }

    /// Calls use(col, columns) for each vector's worth of the columns of the transpose's block depth × cols.
    void for_columns(Range depth, Range cols, float* room, std::invocable<Index, NibbleColumns> auto use) const {
        constexpr Index width = Simd<float>::width;
        for (Index col = 0; col < cols.count; col += width)
            use(col, columns({cols.first + col, std::min(width, cols.count - col)}, depth, room));
    }

private:
    template <StoragePolicy S>
    [[gnu::flatten]] static void decode_as(const Codec& codec, Index row, Index col, View<T> out) {
        const typename S::View view = S::view(codec.memory_, codec.rows(), codec.cols());
        const Index group = S::group(codec.cols());
        for (Index i = 0; i < out.rows; ++i) {
            const Index start = (row + i) * codec.cols() + col;
            // Callers work down the rows, in steps too long and runs too short for the processor to foresee.
            if (row + i + out.rows < codec.rows()) prefetch_run(S{}, view, start + out.rows * codec.cols(), out.cols);
            for_runs(start, out.cols, group, [&](Index first, Index count, Index done) {
                stream_run<T>(S{}, view, first, count,
                              [to = out[i] + done](auto at, Simd<T> values) { at.store(to, values); });
            });
        }
    }

    template <StoragePolicy S>
    static void multiply_as(const Codec& codec, const FewRows<T>& block) {
        multiply_in_place(S{}, S::view(codec.memory_, codec.rows(), codec.cols()), block);
    }

    template <StoragePolicy S>
    [[gnu::flatten]] static NibbleColumns columns_as(const Codec& codec, Range rows, Range depth, float* room) {
        return NibbleColumns::of<S>(S::view(codec.memory_, codec.rows(), codec.cols()), codec.cols(), rows, depth,
                                    room);
    }

    View<const T> matrix_;
    std::byte* memory_ = nullptr;
    void (*decode_)(const Codec&, Index, Index, View<T>) = nullptr;
    void (*in_place_)(const Codec&, const FewRows<T>&) = nullptr;
    NibbleColumns (*columns_)(const Codec&, Range, Range, float*) = nullptr;
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
