// A matrix in any storage, with the storage's type erased on the host. Each storage has its own decoding kernels, and
// nothing else depends on it.
#pragma once

#include <cstddef>

#include <graft/kernels/cuda/weights.cuh>
#include <graft/quant/dense.hpp>

namespace graft::gpu {

template <Value T>
class Codec {
public:
    Codec() = default;

    template <Value U>
    static Codec of(View<const U> dense) {
        return {dense.data, dense.rows, dense.cols, dense.stride, kernels_for<as_plain<U>>, std::same_as<U, T>};
    }

    template <StoragePolicy S>
    static Codec of(std::byte* memory, Index rows, Index cols) {
        if constexpr (std::same_as<S, DenseOf<float>> || std::same_as<S, DenseOf<bf16>>) {
            using Stored = std::remove_pointer_t<decltype(S::View::values)>;
            return of(View<const Stored>{S::view(memory, rows, cols).values, rows, cols, cols});
        } else {
            return {memory, rows, cols, cols, kernels_for<as_encoded<S>>, false};
        }
    }

    Index rows() const { return rows_; }
    Index cols() const { return cols_; }

    /// The values themselves if they are stored as T, and an empty view otherwise.
    View<const T> dense() const { return dense_ ? as_plain<T>(*this) : View<const T>{}; }

    template <Value U>
    void decode(Stream stream, View<U> out, const Token* ids) const {
        if constexpr (std::same_as<U, T>) {
            kernels_->decode(stream, out, *this, ids);
        } else {
            kernels_->decode_wide(stream, out, *this, ids);
        }
    }

    void squared_norms(Stream stream, float* out, Axis each) const {
        kernels_->squared_norms(stream, out, *this, each);
    }

private:
    struct Kernels {
        void (*decode)(Stream, View<T>, const Codec&, const Token*);
        void (*decode_wide)(Stream, View<float>, const Codec&, const Token*);
        void (*squared_norms)(Stream, float*, const Codec&, Axis);
    };

    Codec(const void* memory, Index rows, Index cols, Index stride, const Kernels& kernels, bool dense)
        : memory_(memory), rows_(rows), cols_(cols), stride_(stride), kernels_(&kernels), dense_(dense) {}

    template <Value U>
    static Plain<U> as_plain(const Codec& codec) {
        return {{static_cast<const U*>(codec.memory_), codec.rows_, codec.cols_, codec.stride_}};
    }

    template <StoragePolicy S>
    static Encoded<S> as_encoded(const Codec& codec) {
        auto* const memory = static_cast<std::byte*>(const_cast<void*>(codec.memory_));  // a view can also encode
        return {S::view(memory, codec.rows_, codec.cols_), codec.rows_, codec.cols_};
    }

    template <auto Matrix, Value U>
    static void decode_as(Stream stream, View<U> out, const Codec& codec, const Token* ids) {
        gpu::decode(stream, out, Matrix(codec), ids);
    }

    template <auto Matrix>
    static void squared_norms_as(Stream stream, float* out, const Codec& codec, Axis each) {
        gpu::squared_norms(stream, out, Matrix(codec), each);
    }

    template <auto Matrix>
    static constexpr Kernels kernels_for{decode_as<Matrix, T>, decode_as<Matrix, float>, squared_norms_as<Matrix>};

    const void* memory_ = nullptr;
    Index rows_ = 0, cols_ = 0, stride_ = 0;
    const Kernels* kernels_ = nullptr;
    bool dense_ = false;
};

}  // namespace graft::gpu
