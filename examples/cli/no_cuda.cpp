// What a build without CUDA has in place of cuda_engine.cu.
#include "engine.hpp"

#ifndef GRAFT_CUDA
namespace graft::cli {

std::optional<std::string> cuda_engine_problem() { return "this build of graft has no CUDA backend"; }

Index cuda_free_bytes() { return 0; }

std::unique_ptr<Engine> make_cuda_engine(const EngineOptions&) { fail(*cuda_engine_problem()); }

}  // namespace graft::cli
#endif
