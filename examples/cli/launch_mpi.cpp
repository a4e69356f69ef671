#include "launch.hpp"

#ifdef GRAFT_MPIEXEC
#include <array>
#include <cstring>
#include <filesystem>
#include <streambuf>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <graft/train/mpi.hpp>

#include "stop_request.hpp"

namespace graft::cli {
namespace {

using namespace std::chrono_literals;

class Discard final : public std::streambuf {
    int_type overflow(int_type) override { return 0; }
};

/// Open MPI's settings, which other launchers ignore and the user's own override: one machine, with no network, no
/// binding and no banners, for whoever is already running graft.
constexpr std::array<std::pair<const char*, const char*>, 9> launcher_defaults{{
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
    {"OMPI_MCA_oob_tcp_if_include", "lo"},
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    {"PRTE_MCA_hwloc_default_binding_policy", "none"},
    {"OMPI_MCA_orte_execute_quiet", "1"},
    {"OMPI_MCA_mpi_yield_when_idle", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
}};

[[noreturn]] void become_launcher(Index count, std::vector<std::string> command) {
    // Out of reach of Ctrl-C, on which it would kill the processes before they had saved; but it ends with us.
    ::setsid();
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (const auto& [name, value] : launcher_defaults) ::setenv(name, value, 0);
    ::setenv("GRAFT_PROCESSES", message(count).c_str(), 1);

    std::vector<char*> words;
    words.reserve(command.size() + 1);
    for (std::string& word : command) words.push_back(word.data());
    words.push_back(nullptr);
    ::execv(words.front(), words.data());
    std::perror(words.front());
    std::_Exit(127);
}

}  // namespace

Ending work_as_one_of(Index count, const Work& work, Console& console) {
    Mpi mpi;
    if (mpi.size() != count) {
        return {2, message(count, " processes were started, but MPI connects ", mpi.size(),
                           "; use the mpirun that graft was built with, or srun --mpi=pmix")};
    }
    Discard discard;
    std::ostream nowhere{&discard};
    Console silent{nowhere, nowhere, false};
    const Processes processes{&mpi, mpi.local_rank(), mpi.local_size()};
    Ending ending = work(processes, processes.leads() ? console : silent);
    if (!processes.leads() && ending.status != 0) ending.cause.insert(0, message("process ", mpi.rank(), ": "));

    // Most failures strike all processes alike, and are then told once. Process 0 may be saving what it can first.
    const auto patience = processes.leads() ? 1s : 5s;
    const auto statuses = mpi.exit_statuses(
        ending.status, ending.status == 0 ? Mpi::Clock::time_point::max() : Mpi::Clock::now() + patience);
    if (!statuses) {
        console.note("graft: ", ending.cause);
        Mpi::abort(ending.status);
    }
    const auto first = std::ranges::find_if(*statuses, [](int status) { return status != 0; });
    if (first == statuses->end()) return {};
    // Before MPI ends, after which another's exit could have the launcher kill this one.
    if (first - statuses->begin() == mpi.rank()) console.note("graft: ", ending.cause);
    return {*first};
}

Ending start_processes(Index count, const std::vector<std::string>& arguments) {
    // mpiexec would take this for the start of another program.
    require(std::ranges::count(arguments, ":") == 0, "with --devices, write a value of ':' as --FLAG=:");
    std::vector<std::string> command{GRAFT_MPIEXEC, "-host",        message("localhost:", count),
                                     "-n",          message(count), std::filesystem::read_symlink("/proc/self/exe")};
    command.insert(command.end(), arguments.begin(), arguments.end());

    const StopRequest stop;
    const pid_t launcher = ::fork();
    if (launcher < 0) fail_system("cannot start ", GRAFT_MPIEXEC, ": ", std::strerror(errno));
    if (launcher == 0) become_launcher(count, std::move(command));

    int status = 0;
    for (Index rounds = 0;; std::this_thread::sleep_for(20ms)) {
        const pid_t ended = ::waitpid(launcher, &status, WNOHANG);
        if (ended < 0) fail_system("cannot wait for ", GRAFT_MPIEXEC, ": ", std::strerror(errno));
        if (ended == launcher) break;
        // It passes this on. Again every five seconds, in case it had started no process yet.
        if (StopRequest::pending({}) && rounds++ % 250 == 0) ::kill(launcher, SIGUSR1);
    }
    // As a shell does, it reports a death by signal as 128 more.
    const int code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (code <= 2) return {code};
    if (StopRequest::pending({})) return {1, "interrupted"};
    return {1, code > 128 ? message("one of the processes was ended by signal ", code - 128, " (",
                                    ::strsignal(code - 128), ")")
                          : message(GRAFT_MPIEXEC, " ended with status ", code)};
}

}  // namespace graft::cli
#endif
