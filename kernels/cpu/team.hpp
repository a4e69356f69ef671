// The threads that a kernel may use, and the scratch memory of each.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>

#include <graft/kernels/cpu/workers.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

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
    Workers* workers;
    int threads;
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
        workers->run({tasks, &body, [](const void* erased, Index task, int worker) {
                          (*static_cast<const Body*>(erased))(task, worker);
                      }});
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
};

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
