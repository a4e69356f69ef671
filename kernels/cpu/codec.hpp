// A matrix in any storage, with the storage's type erased. One call decodes a whole rectangle, so the indirection
// costs nothing measurable, and every kernel exists once for all storages.
#pragma once

#include <algorithm>
#include <cstddef>

#include <graft/core/view.hpp>
#include <graft/kernels/cpu/lanes.hpp>
#include <graft/quant/dense.hpp>
#include <graft/quant/four_bit.hpp>
#include <graft/quant/storage.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// Decodes a run within one group. A storage may overload this with a faster way.
template <StoragePolicy S, std::floating_point T>
void decode_run(S, const typename S::View& view, Index first, Index count, T* out) {
    // Pieces of a known size, decoded where nothing can alias them, are what the compiler vectorizes.
    constexpr Index piece = 64;
    Index done = 0;
    for (; done + piece <= count; done += piece) {
        T values[piece];
        view.decode(first + done, piece, values);
        copy_row(out + done, values, piece);
    }
    if (done < count) view.decode(first + done, count - done, out + done);
}

template <FourBitCodes Codes, int Block, Scales Kept>
void decode_run(FourBit<Codes, Block, Kept>, const typename FourBit<Codes, Block, Kept>::View& view, Index first,
                Index count, float* out) {
    using V = Simd<float>;
    Index done = first % 2;
    if (done != 0) view.decode(first, 1, out);
    if constexpr (V::width > 1) {
        const V scale(view.scale(first / Block));
        const std::uint8_t* codes = view.codes + (first + done) / 2;
        for (; done + V::width <= count; done += V::width, codes += V::width / 2) {
            (lookup_nibbles(codes, Codes::book().values) * scale).store(out + done);
        }
    }
    if (done < count) view.decode(first + done, count - done, out + done);
}

/// Starts fetching the bytes of a short run. A storage may overload this to say where they are.
template <StoragePolicy S>
void prefetch_run(S, const typename S::View&, Index, Index) {}

template <Real Stored>
void prefetch_run(DenseOf<Stored>, const typename DenseOf<Stored>::View& view, Index first, Index count) {
    prefetch(view.values + first, count);
}

template <FourBitCodes Codes, int Block, Scales Kept>
void prefetch_run(FourBit<Codes, Block, Kept>, const typename FourBit<Codes, Block, Kept>::View& view, Index first,
                  Index count) {
    prefetch(view.codes + first / 2, count / 2);
}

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

private:
    template <StoragePolicy S>
    [[gnu::flatten]] static void decode_as(const Codec& codec, Index row, Index col, View<T> out) {
        const typename S::View view = S::view(codec.memory_, codec.rows(), codec.cols());
        const Index group = S::group(codec.cols());
        for (Index i = 0; i < out.rows; ++i) {
            const Index start = (row + i) * codec.cols() + col;
            // Callers work down the rows, in steps too long and runs too short for the processor to foresee.
            if (row + i + out.rows < codec.rows()) prefetch_run(S{}, view, start + out.rows * codec.cols(), out.cols);
            for (Index done = 0; done < out.cols;) {
                const Index count = std::min(out.cols - done, group - (start + done) % group);
                // Spelling out the whole group's size lets the compiler unroll and vectorize the usual case.
                if (count == group) {
                    decode_run(S{}, view, (start + done) / group * group, group, out[i] + done);
                } else {
                    decode_run(S{}, view, start + done, count, out[i] + done);
                }
                done += count;
            }
        }
    }

    View<const T> matrix_;
    std::byte* memory_ = nullptr;
    void (*decode_)(const Codec&, Index, Index, View<T>) = nullptr;
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
