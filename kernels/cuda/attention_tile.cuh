// The arithmetic of attention: tiles of one head's rows in shared memory, and a warp's products with them.
//
// bf16 runs on tensor cores. f32 uses plain multiply-adds on the same layout, so one set of kernels serves both.
#pragma once

#include <cstdint>

#include <graft/kernels/cuda/reduce.cuh>

namespace graft::gpu {

/// A warp's 16 × Cols matrix, laid out as tensor cores leave it: four neighbouring lanes share two rows.
template <int Cols>
struct Fragments {
    float values[Cols / 8][4];

    /// Of the block's rows, of which each warp has 16. `half` is 0 or 1.
    __device__ static int row(int half) { return threadIdx.x / warp_size * 16 + lane_index() / 4 + 8 * half; }

    /// Calls body(element, half, col) for each of this thread's elements.
    template <class Body>
    __device__ __forceinline__ void for_each(Body body) {
        for_each(*this, [&](float& element, float&, int half, int col) { body(element, half, col); });
    }

    /// The same, with the matching element of `other` second.
    template <class Body>
    __device__ __forceinline__ void for_each(Fragments& other, Body body) {
#pragma unroll
        for (int n = 0; n < Cols / 8; ++n) {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                body(values[n][i], other.values[n][i], i / 2, 8 * n + lane_index() % 4 * 2 + i % 2);
            }
        }
    }

    /// Writes the rows and columns that `out` has.
    template <Value T>
    __device__ __forceinline__ void write(View<T> out) {
        for_each([&](float element, int half, int col) {
            if (row(half) < out.rows && col < out.cols) out[row(half)][col] = static_cast<T>(element);
        });
    }
};

/// Rows of one head, padded with zeros to Dim columns.
template <Value T, int Dim>
struct Tile {
    /// Four tiles fit in the shared memory of every supported GPU.
    static constexpr int rows = smaller<int>(64, 16384 / (Dim * sizeof(T)));
    static constexpr int threads = rows / 16 * warp_size;
    static constexpr int vector = 16 / sizeof(T);

    using Scores = Fragments<rows>;
    using Result = Fragments<Dim>;

    alignas(16) T values[rows][Dim + vector];  // the extra vector spreads a column over the banks

    /// Starts loading the first rows of `from`, as one group of copies; an empty view gives an empty group.
    __device__ __forceinline__ void fetch(View<const T> from, bool packed) {
        if (from && packed) {
#pragma unroll
            for (int first = 0; first < rows * Dim; first += threads * vector) {
                const int row = (first + threadIdx.x * vector) / Dim;
                const int col = (first + threadIdx.x * vector) % Dim;
                const bool present = row < from.rows && col < from.cols;
                copy_async(&values[row][col], present ? from[row] + col : from.data, present);
            }
        } else if (from) {
#pragma unroll 1
            for (int i = threadIdx.x; i < rows * Dim; i += threads) {
                const bool present = i / Dim < from.rows && i % Dim < from.cols;
                values[i / Dim][i % Dim] = present ? from[i / Dim][i % Dim] : T(0.F);
            }
        }
        commit_copies();
    }

    /// This warp's rows of this tile · otherᵀ.
    __device__ __forceinline__ Scores times_transposed(const Tile& other) const {
        Scores out{};
        const int lane = lane_index();
        if constexpr (std::same_as<T, bf16>) {
#pragma unroll
            for (int k = 0; k < Dim; k += 16) {
                std::uint32_t a[4];
                load_matrices(a, &values[threadIdx.x / warp_size * 16 + lane % 16][k + lane / 16 * 8]);
#pragma unroll
                for (int n = 0; n < rows; n += 16) {
                    std::uint32_t b[4];
                    load_matrices(b, &other.values[n + lane / 16 * 8 + lane % 8][k + lane / 8 % 2 * 8]);
                    multiply_fragments(out.values[n / 8], a, b[0], b[1]);
                    multiply_fragments(out.values[n / 8 + 1], a, b[2], b[3]);
                }
            }
        } else {
#pragma unroll 2
            for (int k = 0; k < Dim; ++k) {
                out.for_each(
                    [&](float& sum, int half, int col) { sum += values[Scores::row(half)][k] * other.values[col][k]; });
            }
        }
        return out;
    }

    /// out += weights · this tile.
    __device__ __forceinline__ void add_weighted(Result& out, const Scores& weights) const {
        const int lane = lane_index();
        if constexpr (std::same_as<T, bf16>) {
#pragma unroll
            for (int k = 0; k < rows; k += 16) {
                // Two neighbouring result fragments are, once rounded, exactly one left operand.
                const float(&left)[4] = weights.values[k / 8];
                const float(&right)[4] = weights.values[k / 8 + 1];
                const std::uint32_t a[]{round_pair(left[0], left[1]), round_pair(left[2], left[3]),
                                        round_pair(right[0], right[1]), round_pair(right[2], right[3])};
#pragma unroll
                for (int n = 0; n < Dim; n += 16) {
                    std::uint32_t b[4];
                    load_matrices_transposed(b, &values[k + lane % 16][n + lane / 16 * 8]);
                    multiply_fragments(out.values[n / 8], a, b[0], b[1]);
                    multiply_fragments(out.values[n / 8 + 1], a, b[2], b[3]);
                }
            }
        } else {
#pragma unroll 1
            for (int owner = 0; owner < 4; ++owner) {  // each lane of four holds a quarter of their rows' weights
#pragma unroll
                for (int held = 0; held < rows / 4; ++held) {
                    const float(&four)[4] = weights.values[held / 2];
                    const float weight[]{__shfl_sync(all_lanes, four[held % 2], owner, 4),
                                         __shfl_sync(all_lanes, four[2 + held % 2], owner, 4)};
                    const T* const row = values[held / 2 * 8 + owner * 2 + held % 2];
                    out.for_each([&](float& sum, int half, int col) { sum += weight[half] * row[col]; });
                }
            }
        }
    }
};

/// Waits until the whole block can read every tile but the one fetched last.
__device__ inline void await_older_tiles() {
    await_copies<1>();
    __syncthreads();
}

}  // namespace graft::gpu
