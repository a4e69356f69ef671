// Checking the runtime's answers, and the one place where kernels are launched.
#pragma once

#include <limits>
#include <string_view>
#include <type_traits>

#include <cuda_runtime.h>

#include <graft/core/config.hpp>
#include <graft/core/error.hpp>
#include <graft/kernels/cuda/sizes.hpp>

namespace graft::gpu {

using Stream = cudaStream_t;

inline void check(cudaError_t status, std::string_view doing) {
    if (status != cudaSuccess) fail_system("CUDA failed while ", doing, ": ", cudaGetErrorString(status));
}

struct Grid {
    Index blocks;
    int threads = block_size;
    int shared_bytes = 0;
    /// The most that any launch of this kernel asks for, since its limit also binds graphs and other threads.
    int most_shared_bytes = shared_bytes;

    static Grid of_threads(Index count) { return {ceil_div(count, block_size)}; }
    static Grid of_warps(Index count) { return of_threads(count * warp_size); }
};

/// An empty grid launches nothing.
template <class... Parameters>
void launch(Stream stream, Grid grid, void (*kernel)(Parameters...), std::type_identity_t<Parameters>... arguments) {
    if (grid.blocks == 0) return;
    require(grid.blocks <= std::numeric_limits<int>::max(), "a kernel cannot have ", grid.blocks, " blocks");
    if (grid.shared_bytes > 0) {
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, grid.most_shared_bytes),
              "reserving shared memory");
    }
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
    config.blockDim = dim3(grid.threads);
    config.dynamicSmemBytes = grid.shared_bytes;
    config.stream = stream;
    check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

__device__ inline Index thread_index() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline Index warp_index() { return thread_index() / warp_size; }
__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % warp_size); }

template <class T>
requires std::is_arithmetic_v<T> GRAFT_HOST_DEVICE constexpr T smaller(T a, T b) { return a < b ? a : b; }
template <class T>
requires std::is_arithmetic_v<T> GRAFT_HOST_DEVICE constexpr T larger(T a, T b) { return a < b ? b : a; }

}  // namespace graft::gpu
