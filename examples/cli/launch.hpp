// Starting several processes, and being one of them. Only these functions know of MPI.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "console.hpp"
#include "processes.hpp"

namespace graft::cli {

struct Ending {
    int status = 0;
    std::string cause{};  // empty if there is nothing more to say
};

using Work = std::function<Ending(const Processes&, Console&)>;

/// How many processes mpirun, Slurm or start_processes() say that they have started, if this is one of them.
std::optional<Index> launched_count();

/// Joins the others and does the work. All but process 0 are silent, unless they fail where it does not.
Ending work_as_one_of(Index count, const Work& work, Console& console);

/// Runs this program as `count` processes on this machine. A request to stop is passed on to them.
Ending start_processes(Index count, const std::vector<std::string>& arguments);

/// What to say when a machine has more GPUs than are used, and otherwise nothing.
std::optional<std::string> unused_gpu_hint(int gpus, int used);

}  // namespace graft::cli
