// A block's tile of bf16 in shared memory, the two ways of filling it, and reading it as operands of tensor cores.
#pragma once

#include <cstdint>

#include <graft/kernels/cuda/launch.cuh>
#include <graft/kernels/cuda/pack.cuh>

namespace graft::gpu {

/// What is left of a matrix from some row and column on, which may be less than nothing. A tile's worth is counted in
/// 32 bits, which halves the instructions that filling it takes.
template <Value T>
struct Corner {
    const T* data;
    Index stride;
    int rows, cols;

    __device__ const T* at(int row, int col) const { return data + row * stride + col; }
};

template <Value T>
__device__ Corner<T> from_corner(View<const T> matrix, Index row, Index col) {
    constexpr Index enough = 1024;
    return {matrix[row] + col, matrix.stride, static_cast<int>(smaller(matrix.rows - row, enough)),
            static_cast<int>(smaller(matrix.cols - col, enough))};
}

template <int Rows, int Cols>
struct SharedTile {
    static constexpr int packs_a_row = Cols / full_width;
    static constexpr int packs_each = static_cast<int>(ceil_div(Rows * packs_a_row, block_size));

    alignas(16) bf16 values[Rows][Cols + full_width];  // the extra pack spreads a column over the banks

    /// Calls body(i, row, col) for the packs that this thread fills.
    template <class Body>
    __device__ __forceinline__ static void for_own_packs(Body body) {
#pragma unroll
        for (int i = 0; i < packs_each; ++i) {
            const int row = static_cast<int>(threadIdx.x / packs_a_row) + i * (block_size / packs_a_row);
            if (Rows * packs_a_row % block_size == 0 || row < Rows) {
                body(i, row, static_cast<int>(threadIdx.x % packs_a_row * full_width));
            }
        }
    }

    __device__ uint4& pack(int row, int col) { return *reinterpret_cast<uint4*>(&values[row][col]); }

    /// Starts copying the corner of a matrix that fits packs, with zeros beyond its edges.
    __device__ __forceinline__ void fetch(const Corner<bf16>& from) {
        for_own_packs([&](int, int row, int col) {
            const bool present = row < from.rows && col < from.cols;
            copy_async(&values[row][col], present ? from.at(row, col) : from.data, present);
        });
    }

    /// The 16 × 16 square at this row and column as a left operand, or its transpose as one.
    template <bool Transposed>
    __device__ __forceinline__ void left(std::uint32_t (&out)[4], int row, int col) const {
        Transposed ? load_matrices_transposed(out, across(row, col)) : load_matrices(out, down(row, col));
    }

    /// The same as two right operands of 16 × 8, side by side.
    template <bool Transposed>
    __device__ __forceinline__ void right(std::uint32_t (&out)[4], int row, int col) const {
        Transposed ? load_matrices(out, across(row, col)) : load_matrices_transposed(out, down(row, col));
    }

private:
    // This lane's row of the square's four quarters, taken downwards first or across first.
    __device__ const bf16* down(int row, int col) const {
        return &values[row + lane_index() % 16][col + lane_index() / 16 * 8];
    }
    __device__ const bf16* across(int row, int col) const {
        return &values[row + lane_index() / 16 * 8 + lane_index() % 8][col + lane_index() / 8 % 2 * 8];
    }
};

/// A tile on its way through registers, from a matrix of any type and alignment. Nothing waits for it until store().
template <Value T, int Rows, int Cols>
class HeldTile {
public:
    using Tile = SharedTile<Rows, Cols>;

    __device__ __forceinline__ void load(const Corner<T>& from) {
        const bool aligned = (reinterpret_cast<std::uintptr_t>(from.data) | from.stride * sizeof(T)) % 16 == 0;
        Tile::for_own_packs([&](int i, int row, int col) {
            const int count = row < from.rows ? from.cols - col : 0;
            if (aligned && count >= full_width) {
                held_[i] = *reinterpret_cast<const Words*>(from.at(row, col));
            } else {
                held_[i] = gather(from.at(row, col), count);
            }
        });
    }

    __device__ __forceinline__ void store(Tile& tile) const {
        Tile::for_own_packs([&](int i, int row, int col) {
            const auto& words = held_[i].each;
            if constexpr (std::same_as<T, bf16>) {
                tile.pack(row, col) = {words[0], words[1], words[2], words[3]};
            } else {
                gpu::store(&tile.values[row][col], FullPack::of([&](int j) { return __uint_as_float(words[j]); }));
            }
        });
    }

private:
    struct alignas(16) Words {
        std::uint32_t each[full_width * sizeof(T) / 4];
    };

    __device__ __forceinline__ static Words gather(const T* from, int count) {
        Words words{};
#pragma unroll
        for (int j = 0; j < full_width; ++j) {
            if constexpr (std::same_as<T, bf16>) {
                if (j < count) words.each[j / 2] |= std::uint32_t{from[j].bits} << j % 2 * 16;
            } else {
                if (j < count) words.each[j] = cast_bits<std::uint32_t>(from[j]);
            }
        }
        return words;
    }

    Words held_[Tile::packs_each];
};

/// Calls use.operator()<Rank>() for the least rank that kernels are compiled for and that is at least this one.
template <class Use>
void with_padded_rank(Index rank, Use use) {
    if (rank <= 16) return use.template operator()<16>();
    if (rank <= 32) return use.template operator()<32>();
    use.template operator()<64>();
}

}  // namespace graft::gpu
