#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include <doctest/doctest.h>

#include <graft/core/random.hpp>
#include <graft/kernels/cpu/team.hpp>

namespace graft::test {

TEST_CASE("every task runs once, and no two share a worker at a time") {
    Rng rng{9};
    for (const int threads : {1, 2, 7}) {
        cpu::Workers workers{threads};
        const cpu::Team team{&workers, threads};
        std::vector<std::atomic<int>> busy(threads);
        for (int round = 0; round < 2000; ++round) {
            std::vector<int> runs(rng.below(20));
            team.run(std::ssize(runs), [&](Index task, int worker) {
                runs[task] += ++busy[worker];
                --busy[worker];
            });
            REQUIRE(std::ranges::count(runs, 1) == std::ssize(runs));
        }
    }
}

TEST_CASE("helpers that have gone to sleep wake for the next kernel") {
    cpu::Workers workers{3};
    const cpu::Team team{&workers, 3};
    for (int round = 0; round < 3; ++round) {
        // No task ends until all three have begun, or the wait has plainly failed.
        std::atomic<int> begun = 0;
        std::atomic<int> met = 0;
        team.run(3, [&](Index, int) {
            ++begun;
            for (int tries = 0; begun < 3 && tries < 20'000; ++tries)
                std::this_thread::sleep_for(std::chrono::milliseconds{1});
            met += begun == 3 ? 1 : 0;
        });
        REQUIRE(met == 3);
        std::this_thread::sleep_for(std::chrono::milliseconds{5});
    }
}

}  // namespace graft::test
