// The CPU's side, kept from nvcc, which warns about Eigen. It is no .cpp, since those all join the CPU's tests.
#include <graft/graft.hpp>

#include "cuda/scenarios.hpp"

namespace graft::test {

const std::vector<Outcome>& reference_aligned_outcomes() {
    static const std::vector<Outcome> outcomes = [] {
        Cpu<double> cpu{{.threads = 1}};
        return run_aligned_cases(cpu);
    }();
    return outcomes;
}

Numbers reference_dropout_masks() {
    Cpu<double> cpu{{.threads = 1}};
    return dropout_masks(cpu);
}

Numbers reference_losses(int steps) {
    Cpu<double> cpu{{.threads = 1}};
    return SmallTraining{cpu}.losses(steps);
}

}  // namespace graft::test
