// What a build without CUDA has in place of cuda_engine.cu.
#include "engine.hpp"

#ifndef GRAFT_CUDA
namespace graft::cli {

std::optional<std::string> cuda_engine_problem(int) { return "this build of graft has no CUDA backend"; }

GpuMemory gpu_memory(int) { return {}; }

int count_gpus() { return 0; }

std::unique_ptr<Engine> make_cuda_engine(const EngineOptions&) { fail(*cuda_engine_problem(0)); }

}  // namespace graft::cli
#endif
