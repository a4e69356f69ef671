#include <graft/graft.hpp>

#include "ops/outcomes.hpp"

namespace graft::test {

const std::vector<Outcome>& reference_outcomes() {
    static const std::vector<Outcome> outcomes = [] {
        Cpu<double> cpu{{.threads = 1}};
        return run_catalogue(cpu, Spacing::packed);
    }();
    return outcomes;
}

}  // namespace graft::test
