// The threads that a kernel may use, and the scratch memory of each.
#pragma once

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstddef>

#ifdef _OPENMP
#include <omp.h>
#endif

#include <graft/core/config.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// How many threads the process may use; one without OpenMP.
inline int available_threads() {
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 1;
#endif
}

struct Range {
    Index first;
    Index count;

    Index end() const { return first + count; }
};

/// Share `part` of `total` items cut into `parts` nearly equal shares, each starting at a multiple of `grain`.
inline Range share(Index total, Index part, Index parts, Index grain = 1) {
    const auto start = [&](Index i) { return std::min(total, ceil_div(total, grain) * i / parts * grain); };
    return {start(part), start(part + 1) - start(part)};
}

struct Team {
    int threads = 1;
    std::byte* memory = nullptr;
    Index bytes_each = 0;

    template <class T>
    requires std::is_trivial_v<T> T* scratch(Index worker) const {
        return reinterpret_cast<T*>(memory + worker * bytes_each);
    }

    /// Calls body(task, worker) for every task. Workers take tasks as they come free, so a result must not depend
    /// on which worker ran it.
    template <std::invocable<Index, int> Body>
    void run(Index tasks, const Body& body) const {
        dispatch(tasks, &body,
                 [](const void* erased, Index task, int worker) { (*static_cast<const Body*>(erased))(task, worker); });
    }

    /// How many tasks are worth starting for a pass over this many elements.
    Index tasks_for(Index elements) const { return std::clamp<Index>(elements / 16384, 1, threads); }

    /// Calls body(row) for every row, in parallel if the matrix is large enough to gain by it.
    template <std::invocable<Index> Body>
    void for_rows(Index rows, Index cols, const Body& body) const {
        const Index tasks = tasks_for(rows * cols);
        run(tasks, [&](Index task, int) {
            const Range mine = share(rows, task, tasks);
            for (Index row = mine.first; row < mine.end(); ++row) body(row);
        });
    }

private:
    void dispatch(Index tasks, const void* body, void (*call)(const void*, Index, int)) const {
#ifdef _OPENMP
        if (threads > 1 && tasks > 1) {
            std::atomic<Index> handed_out = 0;
#pragma omp parallel num_threads(threads)
            {
                // Each worker starts with the task of its own number, and so meets the same rows kernel after kernel.
                const int worker = omp_get_thread_num();
                for (Index task = worker; task < tasks; task = omp_get_num_threads() + handed_out++) {
                    call(body, task, worker);
                }
            }
            return;
        }
#endif
        for (Index task = 0; task < tasks; ++task) call(body, task, 0);
    }
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
