#pragma once

#include <algorithm>
#include <cstddef>

#include <graft/autograd/create.hpp>
#include <graft/quant/moment8.hpp>

namespace graft {

/// `int8` takes a quarter of the memory, and is for AdamW's two moments only.
enum class MomentType { full, int8 };

/// An optimizer's moments, a row of `size` for each. Eight-bit ones are decoded a window at a time, updated by the
/// same kernel as full ones, and encoded again.
template <Backend B>
class Moments {
public:
    using Accum = typename B::Accum;

    Moments() = default;

    Moments(B& backend, Index count, Index size, MomentType type) : count_(count), size_(size), type_(type) {
        require(type == MomentType::full || count == 2, "eight-bit moments are for AdamW");
        const Index bytes =
            type == MomentType::full ? count * size * Index{sizeof(Accum)} : offset_of(ceil_div(size, window()));
        bytes_ = {backend, {bytes}};
        // Zero scales make every code zero.
        backend.zero(View<Accum>{as_values(), 1, bytes / Index{sizeof(Accum)}, 0});
    }

    /// Elements are updated this many at a time.
    Index window() const { return type_ == MomentType::full ? size_ : std::min(size_, Index{1} << 20); }

    /// Calls change(index, moments) for each window in turn.
    template <std::invocable<Index, View<Accum>> Change>
    void update(Change change) {
        if (type_ == MomentType::full) return change(0, View<Accum>{as_values(), count_, size_, size_});
        const WideTensor<B> room{bytes_.backend(), {2, window()}};
        for (Index index = 0; index * window() < size_; ++index) {
            const View<Accum> values = room.write().col_range(0, std::min(window(), size_ - index * window()));
            std::byte* const first = bytes_.write().data + offset_of(index);
            std::byte* const second = first + row_bytes();
            decode<Moment8<false>>(values.row_range(0, 1), first);
            decode<Moment8<true>>(values.row_range(1, 1), second);
            change(index, values);
            encode<Moment8<false>>(first, values.row_range(0, 1));
            encode<Moment8<true>>(second, values.row_range(1, 1));
        }
    }

    /// The same bytes on every backend with the same Accum, for a checkpoint to save and restore.
    const Tensor<B, std::byte>& bytes() const { return bytes_; }

private:
    Accum* as_values() const { return reinterpret_cast<Accum*>(bytes_.write().data); }
    Index row_bytes() const { return round_up(Moment8<false>::bytes(1, window()), Pool::alignment); }
    Index offset_of(Index index) const { return 2 * index * row_bytes(); }

    // As rows of one block each, so that kernels spread them over their threads.
    template <StoragePolicy S>
    void decode(View<Accum> row, std::byte* from) const {
        const Index blocks = row.cols / S::block;
        bytes_.backend().decode(View<Accum>{row.data, blocks, S::block, S::block},
                                B::template codec<S>(from, blocks, S::block), nullptr);
    }

    template <StoragePolicy S>
    void encode(std::byte* to, View<const Accum> row) const {
        bytes_.backend().template encode<S>(S::view(to, 1, row.cols), S::block, 0, row.cols, row.data, nullptr);
    }

    Tensor<B, std::byte> bytes_;
    Index count_ = 0;
    Index size_ = 0;
    MomentType type_ = MomentType::full;
};

}  // namespace graft
