#include <chrono>
#include <optional>
#include <thread>

#include <spawn.h>
#include <sys/wait.h>

#include "cli/progress.hpp"
#include "long_runs.hpp"
#include "support/full_disk.hpp"

namespace graft::test::crashes {

/// Runs the command that was built beside this program. Returns whether it was still there to be killed.
bool run_binary(const std::string& line, std::optional<double> kill_after_seconds) {
    Arguments words{std::filesystem::read_symlink("/proc/self/exe").replace_filename("graft")};
    std::istringstream stream{line};
    for (std::string word; stream >> word;) words.push_back(word);
    std::vector<char*> argv(words.size() + 1);
    std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });

    posix_spawn_file_actions_t streams;
    ::posix_spawn_file_actions_init(&streams);
    ::posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, "log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ::posix_spawn_file_actions_adddup2(&streams, STDOUT_FILENO, STDERR_FILENO);
    pid_t child = 0;
    const int error = ::posix_spawn(&child, argv[0], &streams, nullptr, argv.data(), environ);
    ::posix_spawn_file_actions_destroy(&streams);
    REQUIRE_MESSAGE(error == 0, "build the target graft first");

    if (kill_after_seconds) {
        std::this_thread::sleep_for(std::chrono::duration<double>{*kill_after_seconds});
        ::kill(child, SIGKILL);
    }
    int status = 0;
    REQUIRE(::waitpid(child, &status, 0) == child);
    const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    REQUIRE_MESSAGE((killed || status == 0), read_file("log"));
    return killed;
}

// The clock only spreads the kills: any moment at all must pass.
TEST_CASE_FIXTURE(Workspace, "a run that is killed at 50 random moments ends as the unbroken run does") {
    const std::string call = long_run + "--save-every 3 --resume --out ";
    const cli::Stopwatch stopwatch;
    run_binary(call + "unbroken", std::nullopt);
    double span = stopwatch.seconds();

    Rng rng{1};
    for (int kills = 0; kills < 50;) {
        if (run_binary(call + "out", rng.uniform(0, span))) {
            ++kills;
            span *= 1.03;
            if (path_exists("out/adapter_config.json")) CHECK(loss("eval --adapter out --data data.jsonl") > 0);
            continue;
        }
        span *= 0.85;
        check_same_results("out", "unbroken");
        std::filesystem::remove_all("out");
    }
    run_binary(call + "out", std::nullopt);
    check_same_results("out", "unbroken");
}

TEST_CASE_FIXTURE(Workspace, "a run that dies between the adapter's two files resumes") {
    result(long_run + "--out unbroken");
    CHECK_ENDS(run(long_run + "--out out", {}, SignalAfter{"step 10/10"}), 1, "after step 10 of 10");
    std::filesystem::rename("out/adapter_config.json", "out/adapter_config.json.7.tmp");
    result(long_run + "--out out --resume");
    check_same_results("out", "unbroken");
}

TEST_CASE_FIXTURE(Workspace, "a run that a full disk stops resumes once there is room") {
    // Long enough for the logs to outgrow a checkpoint, so that each kind of file is the one to fail.
    const std::string call =
        "train --model model --data data.jsonl --device cpu --threads 1 --rank 1 --targets q_proj --dropout 0.2 "
        "--batch 1 --steps 80 --save-every 7 --resume --out ";
    result(call + "unbroken");
    const auto log_bytes = file_size(std::filesystem::path{"unbroken/metrics.jsonl"});
    Rng rng{2};
    std::string errors;
    for (rlim_t room = 0; room < log_bytes; room += 1 + rng.below(1200)) {
        const auto on_full_disk = [&] {
            const FullDisk disk{room};
            return run(call + "out");
        };
        const Outcome stopped = on_full_disk();
        CHECK_ENDS(stopped, 1, "File too large");
        errors += stopped.err;
        result(call + "out");
        check_same_results("out", "unbroken");
        std::filesystem::remove_all("out");
    }
    CHECK(errors.find("cannot write out/checkpoint.graft") != std::string::npos);
    CHECK(errors.find("cannot write out/metrics.jsonl") != std::string::npos);
}

}  // namespace graft::test::crashes
