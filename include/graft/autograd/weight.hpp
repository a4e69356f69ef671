#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <graft/autograd/create.hpp>
#include <graft/quant/any_storage.hpp>

namespace graft {

/// A linear layer's matrix is [outputs, inputs]. An embedding's is [inputs, outputs], with one-hot inputs.
enum class Layout { linear, embedding };

/// A matrix in some storage, frozen unless made trainable. Copies share its memory.
template <Backend B>
class Weight {
public:
    using Device = B;
    using Accum = typename B::Accum;

    template <Storage S, Real T>
    Weight(const Tensor<B, T>& values, S storage, Layout layout = Layout::linear)
        : Weight(values.backend(), values.shape(), storage, std::same_as<T, bf16>,
                 [flat = flatten(values)](Index first, Index count) {
                     return flat.detached_slice(Axis::cols, first, count);
                 }) {
        layout_ = layout;
    }

    /// Encodes piece by piece, so the dense matrix need never exist. piece(first, count) returns a tensor with those
    /// elements of it, in row-major order.
    template <Storage S, std::invocable<Index, Index> Piece>
    Weight(B& backend, const Shape& shape, S storage, bool source_is_bf16, Piece piece) : shape_(checked(shape)) {
        resolve<typename B::Compute>(storage, source_is_bf16 ? Format::bf16 : Format::other,
                                     [&]<StoragePolicy Policy>(Policy) { encode<Policy>(backend, piece); });
    }

    /// Copies the bytes of a matrix that is already in this storage.
    template <StoragePolicy S>
    Weight(B& backend, const Shape& shape, S storage, std::span<const std::byte> bits)
        : Weight(upload(backend, {std::ssize(bits)}, bits), shape, storage) {}

    /// Reads such bytes where they lie.
    template <StoragePolicy S>
    Weight(Tensor<B, std::byte> bits, const Shape& shape, S) : shape_(checked(shape)) {
        require(bits.shape() == Shape{S::bytes(shape[0], shape[1])}, "a weight of ", shape, " takes ",
                S::bytes(shape[0], shape[1]), " bytes in this storage, not ", bits.shape());
        adopt<S>(std::move(bits));
    }

    /// The same memory, read the other way: how a head is tied to an embedding.
    Weight as(Layout layout) const {
        Weight result = *this;
        result.layout_ = layout;
        return result;
    }

    B& backend() const { return bytes_.backend(); }
    const Shape& shape() const { return shape_; }
    Layout layout() const { return layout_; }
    Format format() const { return format_; }
    Index inputs() const { return shape_[layout_ == Layout::linear ? 1 : 0]; }
    Index outputs() const { return shape_[layout_ == Layout::linear ? 0 : 1]; }
    Index bytes() const { return bytes_.size(); }
    std::uint64_t version() const { return bytes_.version(); }
    const typename B::Codec& codec() const { return codec_; }
    const Tensor<B, std::byte>& bits() const { return bytes_; }
    const Array& array() const { return bytes_.array(); }

    WeightStamp stamp() const {
        if (bytes_.exposed()) return {};
        return {version(), reinterpret_cast<std::uintptr_t>(array().data), static_cast<std::uint64_t>(shape_.size())};
    }

    /// The values that the stored bits stand for.
    WideTensor<B> decode() const {
        WideTensor<B> values{backend(), shape_};
        backend().decode(values.write(), codec_, nullptr);
        return values;
    }

    /// The same for `count` rows from `first` on.
    WideTensor<B> decode(Index first, Index count) const {
        require(first >= 0 && count >= 0 && count <= shape_[0] - first, "decode: ", count, " rows from ", first,
                " lie outside ", shape_);
        const auto rows = tabulate<Token>(backend(), {count}, [&](Index i) { return first + i; });
        WideTensor<B> values{backend(), {count, shape_[1]}};
        backend().decode(values.write(), codec_, rows.view().data);
        return values;
    }

    /// Whether the values are stored as Accum and seen by nothing else, so that edit() needs no copy.
    bool editable() const { return wide_ && bytes_.unique(); }

    /// The values, to be changed. Unless editable(), this weight first becomes a dense copy of its own.
    View<Accum> edit() {
        if (!editable()) {
            Tensor<B, std::byte> wide{backend(), {DenseOf<Accum>::bytes(shape_[0], shape_[1])}};
            backend().decode(as_matrix(wide), codec_, nullptr);
            adopt<DenseOf<Accum>>(std::move(wide));
        }
        return as_matrix(bytes_);
    }

    /// Becomes a dense parameter of its own.
    void make_trainable() {
        const View<Accum> values = edit();
        trained_ = {backend(),
                    {bytes_.array().buffer, values.data, shape_, values.stride},
                    {backend().heap().template make<Leaf>()}};
    }

    bool is_parameter() const { return static_cast<bool>(trained_); }
    /// The same memory as a parameter; undefined while the weight is frozen.
    const WideTensor<B>& trained() const { return trained_; }

private:
    static const Shape& checked(const Shape& shape) {
        require(shape.rank() == 2 && shape.size() > 0, "a weight must be a matrix with values in it, not ", shape);
        return shape;
    }

    template <Real T>
    static WideTensor<B> flatten(const Tensor<B, T>& values) {
        const auto packed = values.view().contiguous() ? values_as<Accum>(values) : copy_as<Accum>(values);
        return packed.detached_reshape({values.size()});
    }

    View<Accum> as_matrix(const Tensor<B, std::byte>& bytes) const {
        return {reinterpret_cast<Accum*>(bytes.write().data), shape_[0], shape_[1], shape_[1]};
    }

    template <StoragePolicy S>
    void adopt(Tensor<B, std::byte> bytes) {
        bytes_ = std::move(bytes);
        trained_ = {};
        if (bytes_.array().buffer->access.writable) bytes_.write();  // for a version of its own
        codec_ = B::template codec<S>(static_cast<std::byte*>(bytes_.array().data), shape_[0], shape_[1]);
        format_ = format_of<S>;
        wide_ = std::same_as<S, DenseOf<Accum>>;
    }

    template <StoragePolicy S>
    void encode(B& backend, auto& piece) {
        adopt<S>({backend, {S::bytes(shape_[0], shape_[1])}});
        const typename S::View view = S::view(bytes_.write().data, shape_[0], shape_[1]);
        const Index size = shape_.size();
        const Index group = S::group(shape_[1]);
        const Index piece_size = round_up(Index{1} << 19, group);
        const Tensor<B, float> scales{backend, {NestedStorage<S> ? ceil_div(size, group) : 0}};
        for (Index first = 0; first < size; first += piece_size) {
            const Index count = std::min(piece_size, size - first);
            const auto values = piece(first, count);
            require(&values.backend() == &backend && values.size() == count && values.view().contiguous(),
                    "a piece of a weight must be ", count, " adjacent values on its backend, not ", values.shape());
            backend.template encode<S>(view, group, first, count, values.view().data, scales.write().data);
        }
        if constexpr (NestedStorage<S>) backend.template encode_scales<S>(view, scales.view().data, scales.size());
    }

    Tensor<B, std::byte> bytes_;
    WideTensor<B> trained_;
    typename B::Codec codec_;
    Shape shape_;
    Layout layout_ = Layout::linear;
    Format format_ = Format::other;
    bool wide_ = false;
};

}  // namespace graft
