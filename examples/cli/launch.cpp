#include "launch.hpp"

#include <cstdlib>

#include "strings.hpp"

namespace graft::cli {

std::optional<Index> launched_count() {
    const auto count_in = [](const char* variable) {
        const char* const text = std::getenv(variable);
        return text != nullptr ? parse_count(text) : std::nullopt;
    };
    for (const char* variable : {"GRAFT_PROCESSES", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
        if (const auto count = count_in(variable)) return count;
    }
    // Last, since under mpirun it counts machines. A lone task of srun may have no way to start MPI, and needs none.
    const auto tasks = count_in("SLURM_STEP_NUM_TASKS");
    return tasks > 1 ? tasks : std::nullopt;
}

std::optional<std::string> unused_gpu_hint(int gpus, int used) {
    if (gpus <= used) return std::nullopt;
    std::string list = "0";
    for (int gpu = 1; gpu < gpus; ++gpu) list += message(',', gpu);
    return message("using ", used, " of this machine's ", gpus, " GPUs; to use them all, ",
                   used > 1 ? "start a process for each, with" : "add", " --devices ", list);
}

#ifndef GRAFT_MPIEXEC
namespace {

Ending without_mpi(Index count) {
    return {2, message("cannot run as ", count,
                       " processes, as this build of graft has no MPI; install it "
                       "(libopenmpi-dev and openmpi-bin on Debian), and build again")};
}

}  // namespace

Ending work_as_one_of(Index count, const Work& work, Console& console) {
    return count > 1 ? without_mpi(count) : work({}, console);
}

Ending start_processes(Index count, const std::vector<std::string>&) { return without_mpi(count); }
#endif

}  // namespace graft::cli
