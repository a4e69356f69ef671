// A matrix in any storage, with the storage's type erased on the host. Each storage has its own decoding kernels, and
// nothing else depends on it.
#pragma once

#include <cstddef>

#include <graft/kernels/cuda/few_rows.cuh>
#include <graft/kernels/cuda/fp8.cuh>
#include <graft/kernels/cuda/norm_growth.cuh>
#include <graft/kernels/cuda/weights.cuh>
#include <graft/quant/dense.hpp>

namespace graft::gpu {

template <Value T>
class Codec {
public:
    Codec() = default;

    template <Value U>
    static Codec of(View<const U> dense) {
        return {dense.data, dense.rows, dense.cols, dense.stride, As<as_plain<U>>::kernels, std::same_as<U, T>};
    }

    template <StoragePolicy S>
    static Codec of(std::byte* memory, Index rows, Index cols) {
        if constexpr (std::same_as<S, DenseOf<float>> || std::same_as<S, DenseOf<bf16>>) {
            using Stored = std::remove_pointer_t<decltype(S::View::values)>;
            return of(View<const Stored>{S::view(memory, rows, cols).values, rows, cols, cols});
        } else {
            return {memory, rows, cols, cols, As<as_encoded<S>>::kernels, false};
        }
    }

    Index rows() const { return rows_; }
    Index cols() const { return cols_; }

    /// The values themselves if they are stored as T, and an empty view otherwise.
    View<const T> dense() const { return dense_ ? as_plain<T>(*this) : View<const T>{}; }

    template <Value U>
    void decode(Stream stream, View<U> out, const Token* ids) const {
        if constexpr (std::same_as<U, T>) {
            kernels_->decode(*this, stream, out, ids);
        } else {
            kernels_->decode_wide(*this, stream, out, ids);
        }
    }

    void squared_norms(Stream stream, float* out, Axis each) const {
        kernels_->squared_norms(*this, stream, out, each);
    }

    /// Whether it can be read in full packs, as the rest of these need.
    bool packs() const { return kernels_->packs(*this); }

    void project_few_rows(Stream stream, View<T> out, View<const T> in, const LowRankTerm<T>& term) const {
        kernels_->project_few_rows(*this, stream, out, in, term);
    }
    void norm_growth(Stream stream, const ColumnSums& out, View<const float> a, View<const float> b,
                     float scale) const {
        kernels_->norm_growth(*this, stream, out, a, b, scale);
    }
    void bound(Stream stream, float* largest) const { kernels_->bound(*this, stream, largest); }
    void round(Stream stream, View<fp8> out, const float* largest, bool transposed) const {
        kernels_->round(*this, stream, out, largest, transposed);
    }

private:
    struct Kernels {
        void (*decode)(const Codec&, Stream, View<T>, const Token*);
        void (*decode_wide)(const Codec&, Stream, View<float>, const Token*);
        void (*squared_norms)(const Codec&, Stream, float*, Axis);
        bool (*packs)(const Codec&);
        void (*project_few_rows)(const Codec&, Stream, View<T>, View<const T>, const LowRankTerm<T>&);
        void (*norm_growth)(const Codec&, Stream, const ColumnSums&, View<const float>, View<const float>, float);
        void (*bound)(const Codec&, Stream, float*);
        void (*round)(const Codec&, Stream, View<fp8>, const float*, bool);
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

    template <auto Matrix>
    struct As {
        template <Value U>
        static void decode(const Codec& codec, Stream stream, View<U> out, const Token* ids) {
            gpu::decode(stream, out, Matrix(codec), ids);
        }
        static void squared_norms(const Codec& codec, Stream stream, float* out, Axis each) {
            gpu::squared_norms(stream, out, Matrix(codec), each);
        }
        static bool packs(const Codec& codec) { return Matrix(codec).packs(); }
        static void project_few_rows(const Codec& codec, Stream stream, View<T> out, View<const T> in,
                                     const LowRankTerm<T>& term) {
            gpu::project_few_rows(stream, out, in, Matrix(codec), term);
        }
        static void norm_growth(const Codec& codec, Stream stream, const ColumnSums& out, View<const float> a,
                                View<const float> b, float scale) {
            gpu::norm_growth(stream, out, Matrix(codec), a, b, scale);
        }
        static void bound(const Codec& codec, Stream stream, float* largest) {
            gpu::bound(stream, largest, Matrix(codec));
        }
        static void round(const Codec& codec, Stream stream, View<fp8> out, const float* largest, bool transposed) {
            round_weights(stream, out, Matrix(codec), largest, transposed);
        }

        static constexpr Kernels kernels{decode<T>,        decode<float>, squared_norms, packs,
                                         project_few_rows, norm_growth,   bound,         round};
    };

    const void* memory_ = nullptr;
    Index rows_ = 0, cols_ = 0, stride_ = 0;
    const Kernels* kernels_ = nullptr;
    bool dense_ = false;
};

}  // namespace graft::gpu
