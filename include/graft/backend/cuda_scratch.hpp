// Memory that lasts for one operation. It comes from the pool, which hands the same bytes to the next: so decoded
// weights, partial sums and cuDNN's workspace all share one area. Cuda uses it, and Dry makes the same requests.
#pragma once

#include <algorithm>
#include <array>

#include <graft/backend/runtime.hpp>
#include <graft/kernels/cuda/sizes.hpp>

namespace graft::gpu {

/// The logits held at once: a thousand rows of the largest vocabularies, which keeps tensor cores busy.
inline constexpr Index loss_chunk_bytes = Index{256} << 20;
/// Kept for cuBLASLt. It is what NVIDIA recommends from Hopper on.
inline constexpr Index blas_workspace_bytes = Index{32} << 20;
/// What a kernel may note about each row, for the next one to read.
inline constexpr Index row_note_bytes = 16;

class Scratch {
public:
    explicit Scratch(Runtime& memory) : memory_(memory) {}

    template <std::semiregular T>
    T* array(Index count) {
        const Ref<Buffer>& buffer = buffers_.at(taken_++) = memory_.allocate(count * Index{sizeof(T)});
        return reinterpret_cast<T*>(buffer->data());
    }

    /// Every row starts on a 16-byte boundary.
    template <Value T>
    View<T> matrix(Index rows, Index cols) {
        const Index stride = round_up(cols, full_width);
        return {array<T>(rows * stride), rows, cols, stride};
    }

    template <std::semiregular Note>
    requires(sizeof(Note) == row_note_bytes) Note* row_notes(Index rows) { return array<Note>(rows); }

    /// A row for each strip of any walk that sums the columns of such a matrix.
    View<float> partial_sums(Index rows, Index cols) {
        return matrix<float>(std::min(rows, Strips::max_summing), cols);
    }

    /// One for each block of a walk over `values`.
    template <Value T>
    double* block_totals(View<const T> values) {
        return array<double>(Strips{values.rows, values.cols, fits_packs(values)}.blocks());
    }

private:
    Runtime& memory_;
    std::array<Ref<Buffer>, 8> buffers_;
    int taken_ = 0;
};

}  // namespace graft::gpu
