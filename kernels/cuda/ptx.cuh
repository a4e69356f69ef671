// Every instruction that is not plain C++. All but one exist from sm_80 on.
#pragma once

#include <cstddef>
#include <cstdint>

#include <cuda_runtime.h>

#include <graft/kernels/cuda/fp8_number.hpp>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#error "graft needs sm_80 or newer: give nvcc -arch=sm_80, or set CMAKE_CUDA_ARCHITECTURES"
#endif

namespace graft::gpu {

/// The bytes that the launch asked for.
__device__ inline std::byte* shared_memory() {
    extern __shared__ uint4 graft_shared_memory[];
    return reinterpret_cast<std::byte*>(graft_shared_memory);
}

__device__ inline unsigned shared_address(const void* pointer) {
    return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// Two floats rounded to bf16, in the order that they have in memory.
__device__ inline std::uint32_t round_pair(float first, float second) {
    std::uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

/// The same to FP8. Code that was compiled for sm_80 may be running on a GPU that has the instruction.
__device__ inline std::uint16_t round_pair_to_fp8(float first, float second) {
#if __CUDA_ARCH__ >= 890
    std::uint16_t pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
    return pair;
#else
    return static_cast<std::uint16_t>(fp8::nearest(first).bits | fp8::nearest(second).bits << 8);
#endif
}

__device__ inline float fast_exp2(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

__device__ inline float fast_reciprocal(float x) {
    float reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
    return reciprocal;
}

__device__ inline void prefetch(const void* global) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(global)));
}

/// Starts a copy of 16 bytes to shared memory; of zeros, unless `present`.
__device__ inline void copy_async(void* shared, const void* global, bool present) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(shared)), "l"(__cvta_generic_to_global(global)), "r"(present ? 16 : 0)
                 : "memory");
}

/// Closes a group of copies, which may be empty.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" : : : "memory"); }

/// Waits for all of this thread's groups but the latest `Pending`.
template <int Pending>
__device__ void await_copies() {
    asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
}

/// Four 8 × 8 matrices of 16-bit values. Lane 8m + r names row r of matrix m; lane 4r + c receives elements 2c and
/// 2c + 1 of row r of each.
__device__ inline void load_matrices(std::uint32_t (&out)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
}

__device__ inline void load_matrices_transposed(std::uint32_t (&out)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/// c (16 × 8, f32) += a (16 × 16, bf16) · b (16 × 8, bf16), each spread over a warp.
__device__ inline void multiply_fragments(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                          std::uint32_t b1) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace graft::gpu
