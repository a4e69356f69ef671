// Memory that lasts for one operation. It comes from the pool, which hands the same bytes to the next: so decoded
// weights, partial sums and cuDNN's workspace all share one area.
#pragma once

#include <array>

#include <graft/backend/runtime.hpp>
#include <graft/kernels/cuda/reduce.cuh>

namespace graft::gpu {

class Scratch {
public:
    explicit Scratch(Runtime& memory) : memory_(memory) {}

    template <std::semiregular T>
    T* array(Index count) {
        Ref<Buffer>& buffer = buffers_.at(taken_++) = memory_.allocate(count * Index{sizeof(T)});
        return reinterpret_cast<T*>(buffer->data());
    }

    /// Every row starts on a 16-byte boundary.
    template <Value T>
    View<T> matrix(Index rows, Index cols) {
        const Index stride = round_up(cols, full_width);
        return {array<T>(rows * stride), rows, cols, stride};
    }

    ColumnSums operator()(float* totals, const Walk& walk, Index cols) {
        return totals != nullptr ? ColumnSums{totals, matrix<float>(walk.strips(), cols)} : ColumnSums{};
    }

private:
    Runtime& memory_;
    std::array<Ref<Buffer>, 4> buffers_;
    int taken_ = 0;
};

}  // namespace graft::gpu
