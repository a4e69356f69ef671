#include <graft/train/checkpoint.hpp>

#include "long_runs.hpp"

namespace graft::test::resuming {

void interrupt(const std::string& call, int signal = SIGINT) {
    CHECK_ENDS(Workspace::run(call, {}, SignalAfter{"step 4: held-out", signal}), 1, "interrupted after step 5 of");
}

TEST_CASE_FIXTURE(Workspace, "an interrupted run resumes, and ends as the unbroken run does") {
    for (const auto& [flags, signal] : {std::pair{"", SIGINT}, {"--pack --seq 40 --base nf4", SIGTERM}}) {
        const std::string call = long_run + flags;
        const auto unbroken = result(call + " --out unbroken");
        interrupt(call + " --out out", signal);
        CHECK_ENDS(run(call + " --out out"), 2, "unfinished run", "--resume");
        CHECK_ENDS(run(call + " --out out --adapter out"), 2, "unfinished run");
        // Stopped before the evaluation that is due, which must not be lost.
        CHECK_ENDS(run(call + " --out out --resume", {}, SignalAfter{"step 6/"}), 1, "resuming after step 5");

        write("out/checkpoint.graft.123.tmp", "stale");
        const auto resumed = result("train --config out/graft.toml --device cpu --threads 1 --resume --save-every 3");
        CHECK(resumed["losses"] == unbroken["losses"]);
        CHECK(resumed["eval_loss"] == unbroken["eval_loss"]);
        CHECK(result(call + " --out out --resume") == resumed);
        CHECK(!Checkpoint{"out/checkpoint.graft"}.has_state());
        check_same_results("out", "unbroken");
        for (const char* folder : {"out", "unbroken"}) std::filesystem::remove_all(folder);
    }
}

TEST_CASE_FIXTURE(Workspace, "resuming is refused for other settings, data or weights, but not for moved files") {
    interrupt(long_run + "--out out");
    const std::string before = read_file("out/checkpoint.graft") + read_file("out/metrics.jsonl");
    const std::string resume = "train --config out/graft.toml --resume ";
    CHECK_ENDS(run(resume + "--lr 0.5 --seed 1"), 2, "--lr was 0.01 and is 0.5; --seed was 0 and is 1");
    CHECK_ENDS(run(resume + "--pack"), 2, "--pack was false");
    CHECK_ENDS(run(resume + "--base nf4"), 2, "--base");
    CHECK_ENDS(run(resume + "--adapter out"), 2, "the starting adapter");
    std::string rows = read_file("data.jsonl");
    for (char& letter : rows) letter = letter == '!' ? '?' : letter;
    write("other.jsonl", rows);
    CHECK_ENDS(run(resume + "--data other.jsonl"), 2, "the training data was 8 examples");
    write_model("other", [](const std::string&, std::vector<float>& values) { values.back() += 1; });
    CHECK_ENDS(run(resume + "--model other"), 2, "the model was");
    CHECK((read_file("out/checkpoint.graft") + read_file("out/metrics.jsonl") == before));

    std::filesystem::rename("model", "moved");
    std::filesystem::rename("data.jsonl", "moved.jsonl");
    std::filesystem::remove("out/metrics.jsonl");
    write("out/notes.1.tmp", "not graft's");
    CHECK_ENDS(run(resume + "--model moved --data moved.jsonl --threads 2"), 0, "up to step 5 are missing",
               "step 10/10");
    CHECK(path_exists("out/notes.1.tmp"));
}

TEST_CASE_FIXTURE(Workspace, "--resume starts a run that has no checkpoint, but overwrites no other work") {
    result(long_run + "--out unbroken");
    result(long_run + "--out out --resume");
    check_same_results("out", "unbroken");
    std::filesystem::remove("out/checkpoint.graft");
    CHECK_ENDS(run(long_run + "--out out --resume"), 2, "already holds adapter_config.json");
    write("logs/metrics.jsonl", "another program's");
    CHECK_ENDS(run(long_run + "--out logs --resume"), 2, "already holds metrics.jsonl");
}

TEST_CASE_FIXTURE(Workspace, "training in place resumes, and is not done twice") {
    result(long_run + "--out out");
    result(long_run + "--adapter out --out unbroken");
    const std::string further = long_run + "--adapter out --out out --resume";
    interrupt(further);
    result(further);
    CHECK_ENDS(run(further), 0, "already finished");
    check_same_results("out", "unbroken");
}

TEST_CASE_FIXTURE(Workspace, "a checkpoint of version 1 resumes") {
    std::filesystem::copy(GRAFT_FIXTURES "/checkpoints/v1", "v1", std::filesystem::copy_options::recursive);
    std::filesystem::current_path("v1");
    const Index saved_at = Checkpoint{"out/checkpoint.graft"}.steps();
    REQUIRE(saved_at > 0);
    const auto unbroken = result("train --config flags.toml --out unbroken")["losses"].get<std::vector<double>>();
    const auto rest = result("train --config flags.toml --out out --resume")["losses"].get<std::vector<double>>();
    REQUIRE(std::ssize(rest) == std::ssize(unbroken) - saved_at);
    for (Index i = 0; i < std::ssize(rest); ++i)
        CHECK(rest[i] == doctest::Approx(unbroken[saved_at + i]).epsilon(1e-4));
}

}  // namespace graft::test::resuming
