#include <graft/backend/cuda.cuh>
#ifdef GRAFT_NCCL
#include <graft/train/nccl.cuh>
#endif

#include "model_engine.hpp"

namespace graft::cli {
namespace {

template <gpu::Value T>
struct CudaPlatform {
    using Device = Cuda<T>;

    static Device open(const EngineOptions& options) {
#ifdef GRAFT_CUDNN
        if (options.cudnn) return Device{{.device = options.gpu, .attention = cudnn_attention()}};
#endif
        return Device{{.device = options.gpu}};
    }
    static std::unique_ptr<Reducer<float>> reducer(Device& backend, Communicator& processes) {
#ifdef GRAFT_NCCL
        return gpu_reducer(backend, processes);
#else
        return host_reducer(backend, processes);
#endif
    }
    static std::string describe(const Device& backend) {
        return message("the ", backend.name(), ", computing in ", std::same_as<T, bf16> ? "bf16" : "f32");
    }
    static Index footprint_bytes(const Device& backend) { return backend.footprint(); }
};

}  // namespace

std::optional<std::string> cuda_engine_problem(int gpu) { return cuda_problem(gpu); }

GpuMemory gpu_memory(int index) {
    cudaDeviceProp device{};
    gpu::check(cudaGetDeviceProperties(&device, index), "describing the GPU");
    gpu::check(cudaSetDevice(index), "choosing the GPU");
    std::size_t free = 0;
    std::size_t total = 0;
    gpu::check(cudaMemGetInfo(&free, &total), "measuring memory");
    return {{device.uuid.bytes, sizeof device.uuid.bytes}, static_cast<Index>(free)};
}

int count_gpus() {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::unique_ptr<Engine> make_cuda_engine(const EngineOptions& options) {
    if (options.compute == Compute::f32) return make_engine<CudaPlatform<float>>(options);
    return make_engine<CudaPlatform<bf16>>(options);
}

}  // namespace graft::cli
