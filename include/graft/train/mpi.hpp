// The processes that mpirun or Slurm started. This header needs graft::mpi.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <limits>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include <mpi.h>

#include <graft/core/error.hpp>
#include <graft/train/communicator.hpp>

namespace graft {

/// Used from one thread. It starts and ends MPI unless the program has started it, and then a program makes only one.
class Mpi final : public Communicator {
public:
    using Clock = std::chrono::steady_clock;

    explicit Mpi(MPI_Comm group = MPI_COMM_WORLD) {
        int started = 0;
        check(MPI_Initialized(&started));
        owns_mpi_ = started == 0;
        int provided = 0;
        if (owns_mpi_) check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
        for (MPI_Comm* copy : {&work_, &endings_}) {
            check(MPI_Comm_dup(group, copy));
            check(MPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN));
        }
        check(MPI_Comm_rank(work_, &rank_));
        check(MPI_Comm_size(work_, &size_));

        MPI_Comm machine = MPI_COMM_NULL;
        check(MPI_Comm_split_type(work_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine));
        check(MPI_Comm_rank(machine, &local_rank_));
        check(MPI_Comm_size(machine, &local_size_));
        check(MPI_Comm_free(&machine));
    }

    ~Mpi() override {
        // Ending MPI waits for all processes. Leaving without it has the launcher stop them.
        if (std::uncaught_exceptions() > 0 || !pending_.empty()) return;
        MPI_Comm_free(&work_);
        MPI_Comm_free(&endings_);
        if (owns_mpi_) MPI_Finalize();
    }

    int rank() const override { return rank_; }
    int size() const override { return size_; }
    /// Among the processes of this machine.
    int local_rank() const { return local_rank_; }
    int local_size() const { return local_size_; }

    void start_sum(std::span<float> values) override { start_sum(values.data(), values.size(), MPI_FLOAT); }
    void start_sum(std::span<double> values) override { start_sum(values.data(), values.size(), MPI_DOUBLE); }
    void poll() override { all_done(); }
    void wait() override { wait_until(Clock::time_point::max()); }

    void broadcast(std::span<std::byte> bytes, int root) override {
        const int count = count_of(bytes.size());
        check(MPI_Ibcast(bytes.data(), count, MPI_BYTE, root, work_, &pending_.emplace_back()));
        wait();
    }

    /// The exit status of every process, if all come here by the deadline. If not, only abort() is left.
    std::optional<std::vector<int>> exit_statuses(int own, Clock::time_point deadline = Clock::time_point::max()) {
        if (!pending_.empty()) return std::nullopt;  // an error cut those short, and their memory may be gone
        statuses_.assign(size_, own);
        check(
            MPI_Iallgather(MPI_IN_PLACE, 1, MPI_INT, statuses_.data(), 1, MPI_INT, endings_, &pending_.emplace_back()));
        return wait_until(deadline) ? std::optional{statuses_} : std::nullopt;
    }

    /// Ends all processes now.
    [[noreturn]] static void abort(int status) {
        MPI_Abort(MPI_COMM_WORLD, status);
        std::_Exit(status);
    }

private:
    static void check(int code) {
        if (code == MPI_SUCCESS) return;
        std::array<char, MPI_MAX_ERROR_STRING> text{};
        int length = 0;
        MPI_Error_string(code, text.data(), &length);
        fail_system("the exchange with the other processes failed: ", text.data());
    }

    static int count_of(std::size_t size) {
        require(size <= std::numeric_limits<int>::max(), "MPI cannot send ", size, " values at once");
        return static_cast<int>(size);
    }

    void start_sum(void* values, std::size_t size, MPI_Datatype type) {
        const int count = count_of(size);
        check(MPI_Iallreduce(MPI_IN_PLACE, values, count, type, MPI_SUM, work_, &pending_.emplace_back()));
    }

    bool all_done() {
        int done = 0;
        check(MPI_Testall(count_of(pending_.size()), pending_.data(), &done, MPI_STATUSES_IGNORE));
        if (done != 0) pending_.clear();
        return done != 0;
    }

    // MPI's own wait would hold a core for as long as another process downloads or saves.
    bool wait_until(Clock::time_point deadline) {
        using namespace std::chrono_literals;
        const Clock::time_point patient_from = Clock::now() + 200ms;
        while (!all_done()) {
            const Clock::time_point now = Clock::now();
            if (now > deadline) return false;
            if (now > patient_from) {
                std::this_thread::sleep_for(100us);
            } else {
                std::this_thread::yield();
            }
        }
        return true;
    }

    bool owns_mpi_ = false;
    MPI_Comm work_ = MPI_COMM_NULL;
    MPI_Comm endings_ = MPI_COMM_NULL;  // apart, as a process may end at any point of the work
    int rank_ = 0;
    int size_ = 1;
    int local_rank_ = 0;
    int local_size_ = 1;
    std::vector<MPI_Request> pending_;
    std::vector<int> statuses_;
};

}  // namespace graft
