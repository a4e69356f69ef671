#include <graft/backend/cuda.cuh>

#include "model_engine.hpp"

namespace graft::cli {
namespace {

template <gpu::Value T>
struct CudaPlatform {
    using Device = Cuda<T>;

    static Device open([[maybe_unused]] const EngineOptions& options) {
#ifdef GRAFT_CUDNN
        if (options.cudnn) return Device{{.attention = cudnn_attention()}};
#endif
        return Device{};
    }
    static std::string describe(const Device& backend) {
        return message("the ", backend.name(), ", computing in ", std::same_as<T, bf16> ? "bf16" : "f32");
    }
    static Index footprint_bytes(const Device& backend) { return backend.footprint(); }
};

}  // namespace

std::optional<std::string> cuda_engine_problem() { return cuda_problem(); }

Index cuda_free_bytes() {
    std::size_t free = 0;
    std::size_t total = 0;
    gpu::check(cudaMemGetInfo(&free, &total), "measuring memory");
    return static_cast<Index>(free);
}

std::unique_ptr<Engine> make_cuda_engine(const EngineOptions& options) {
    if (options.compute == Compute::f32) return make_engine<CudaPlatform<float>>(options);
    return make_engine<CudaPlatform<bf16>>(options);
}

}  // namespace graft::cli
