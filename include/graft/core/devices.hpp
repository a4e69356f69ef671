// Declares Cpu, so that templates can default to it without bringing Eigen into CUDA files.
#pragma once

#include <concepts>

#include <graft/core/config.hpp>

namespace graft {
inline namespace GRAFT_ISA {

template <std::floating_point T = float>
class Cpu;

}  // namespace GRAFT_ISA
}  // namespace graft
