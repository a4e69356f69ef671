// The real command, in real processes.
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include <graft/io/safetensors.hpp>

#include "cli/launch.hpp"
#include "cli/machine.hpp"
#include "cli/workspace.hpp"

namespace graft::test {
namespace {

/// A shell command, which is stopped if the test leaves it behind.
class Started {
public:
    explicit Started(const std::string& line) : id_(::fork()) {
        if (id_ != 0) return;
        ::execl("/bin/sh", "sh", "-c", message("exec ", line, " >stdout 2>stderr </dev/null").c_str(), nullptr);
        std::_Exit(127);
    }
    Started(const Started&) = delete;
    Started& operator=(const Started&) = delete;
    ~Started() {
        if (id_ > 0 && ::kill(id_, SIGTERM) == 0) ::waitpid(id_, nullptr, 0);
    }

    pid_t id() const { return id_; }

    Outcome outcome() {
        int status = 0;
        ::waitpid(std::exchange(id_, 0), &status, 0);
        return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file("stdout"), read_file("stderr")};
    }

private:
    pid_t id_;
};

const std::string command = "'" GRAFT_COMMAND "' ";
const std::string training = "train --model model --data data.jsonl --rank 2 --dropout 0.2 --lr 1e-2 --batch 3 ";
const std::string endless = training + "--steps 100000000 --warmup 0 ";

std::string in_processes(int count, const std::string& line) {
    return message("'" GRAFT_LAUNCHER "' -n ", count, ' ', command, line);
}

/// Two processes, of which the second writes its id to the file `second`.
std::string in_two(const std::string& first, const std::string& second) {
    return message(in_processes(1, first), " : -n 1 sh -c 'echo $$ >second; exec \"$@\"' sh ", command, second);
}

Index steps_logged(const std::filesystem::path& out) {
    return path_exists(out / "metrics.jsonl") ? std::ranges::count(read_file(out / "metrics.jsonl"), '\n') : 0;
}

void await_steps(const std::filesystem::path& out, Index steps) {
    for (int tries = 0; steps_logged(out) < steps; ++tries) {
        REQUIRE_MESSAGE(tries < 6000, read_file("stderr"));
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
}

double loss_of_step(const std::filesystem::path& out, Index step) {
    std::istringstream lines{read_file(out / "metrics.jsonl")};
    std::string line;
    for (Index i = 0; i < step; ++i) std::getline(lines, line);
    return nlohmann::json::parse(line)["loss"];
}

/// The largest difference between two adapters' values.
float distance(const std::filesystem::path& one, const std::filesystem::path& other) {
    const Safetensors a{one / "adapter_model.safetensors"};
    const Safetensors b{other / "adapter_model.safetensors"};
    float largest = 0;
    for (const std::string& name : a.names()) {
        std::vector<float> first(a.find(name)->size());
        std::vector<float> second(first.size());
        a.read(name, 0, first);
        b.read(name, 0, second);
        for (std::size_t i = 0; i < first.size(); ++i) largest = std::max(largest, std::abs(first[i] - second[i]));
    }
    return largest;
}

}  // namespace

TEST_CASE("one, two and three processes train the same adapter") {
    const Workspace workspace;
    // Ten examples make steps of 3, 3, 3 and 1.
    const std::string line = training + "--method dora --epochs 2 --eval-data data.jsonl --json ";
    const nlohmann::json alone = Workspace::result(line + "--out alone");
    for (const int count : {1, 2, 3}) {
        const Outcome outcome = Started{in_processes(count, message(line, "--out n", count))}.outcome();
        REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
        const auto result = nlohmann::json::parse(outcome.out);
        CHECK(result["eval_loss"].get<double>() == doctest::Approx(alone["eval_loss"].get<double>()));
        CHECK(result["losses"].size() == 8);
        CHECK(distance("alone", message('n', count)) < 1e-5);
    }
    Workspace::result(line + "--out other --dropout 0");
    CHECK(distance("alone", "other") > 1e-3);
    CHECK_ENDS(Started{in_processes(2, line + "--out n3 --resume")}.outcome(), 0, "already finished");
}

TEST_CASE("--devices starts the processes") {
    const Workspace workspace;
    const std::string line = "eval --model model --data data.jsonl --batch 2 --device cpu ";
    const Outcome outcome = Started{command + line + "--devices 0,1 --json"}.outcome();
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    CHECK(nlohmann::json::parse(outcome.out)["loss"].get<double>() == doctest::Approx(Workspace::loss(line)));

    const Outcome refused = Started{command + line + "--devices 0,1 --adapter missing"}.outcome();
    CHECK_ENDS(refused, 2, "missing");
    CHECK(std::ranges::count(refused.err, '\n') == 1);
    CHECK_ENDS(Workspace::run("generate --model model --prompt a --devices 0,1"), 2, "only train, eval and bench");
    CHECK_ENDS(Workspace::run(line + "--devices 0,x"), 2, "--devices", "'x'");
    CHECK_ENDS(Workspace::run("eval --model model --data data.jsonl --devices 1"), 2, "--devices: no CUDA");
}

TEST_CASE("processes that disagree are refused before anything is written") {
    const Workspace workspace;
    workspace.write("short.jsonl", R"({"prompt": "a", "completion": "b"})");
    workspace.write_model("moved", [](const std::string&, std::vector<float>& values) { values[0] += 1; });
    const std::string line = training + "--out out ";
    CHECK_ENDS(Started{in_two(line, line + "--seed 1")}.outcome(), 2, "disagree", "--seed was 0 and is 1");
    CHECK_ENDS(Started{in_two(line, line + "--data short.jsonl --model moved")}.outcome(), 2, "the training data",
               "the model");
    CHECK_FALSE(path_exists("out"));
}

TEST_CASE("a failure in one process stops all, with its cause") {
    const Workspace workspace;
    const std::string line = training + "--out out ";
    CHECK_ENDS(Started{in_two(line, line + "--data missing.jsonl")}.outcome(), 2, "process 1: ", "missing.jsonl");
}

TEST_CASE("a run that is stopped or killed resumes with another number of processes") {
    const Workspace workspace;
    {
        Started run{in_two(endless + "--out out", endless + "--out out")};
        await_steps("out", 3);
        ::kill(std::stoi(read_file("second")), SIGTERM);
        const Outcome outcome = run.outcome();
        const std::string report = message("interrupted after step ", steps_logged("out"), " of");
        CHECK_ENDS(outcome, 1, report.c_str());
    }
    const Index stopped_at = steps_logged("out");
    std::filesystem::copy("out", "copy");
    for (const auto& [out, devices] : {std::pair{"out", "0,1,2"}, {"copy", "0"}}) {
        Started run{message(command, endless, "--resume --device cpu --out ", out, " --devices ", devices)};
        await_steps(out, stopped_at + 5);
        ::kill(run.id(), SIGINT);
        CHECK_ENDS(run.outcome(), 1, "resuming after step", "the work so far is saved");
    }
    CHECK(loss_of_step("out", stopped_at + 5) == doctest::Approx(loss_of_step("copy", stopped_at + 5)).epsilon(1e-4));

    const std::string saving = endless + "--out out --resume --save-every 1";
    Started run{in_two(saving, saving)};
    await_steps("out", steps_logged("out") + 3);
    ::kill(std::stoi(read_file("second")), SIGKILL);
    CHECK(run.outcome().status != 0);
    Started again{command + saving};
    await_steps("out", steps_logged("out") + 3);
    ::kill(again.id(), SIGTERM);
    CHECK_ENDS(again.outcome(), 1, "resuming after step");
}

TEST_CASE("a process that MPI leaves unconnected does not train alone") {
    const Workspace workspace;
    CHECK_ENDS(Started{message("env SLURM_STEP_NUM_TASKS=2 ", command, training, "--out out")}.outcome(), 2,
               "2 processes were started, but MPI connects 1");
}

TEST_CASE("plan predicts for several devices, and starts none") {
    const Workspace workspace;
    const std::string line = "plan --model model --rank 2 --seq 64 --batch 8 --device cuda ";
    const nlohmann::json one = Workspace::result(line);
    const nlohmann::json four = Workspace::result(line + "--devices 0,1,2,3 --bandwidth 1e9");
    CHECK(four["exchanged_bytes"] == 720 * 4 * 3 / 2);
    CHECK(four["flops"].get<double>() == doctest::Approx(one["flops"].get<double>() / 4));
    CHECK(four["predicted_efficiency"].get<double>() == doctest::Approx(1).epsilon(0.01));
    const auto efficiency = [&](const std::string& flags) -> double {
        return Workspace::result(line + flags)["predicted_efficiency"];
    };
    CHECK(efficiency("--devices 0,1,2 --bandwidth 1e9") == doctest::Approx(8.0 / 9).epsilon(0.01));
    CHECK(efficiency("--devices 0,1 --bandwidth 0.001") < 0.1);
    CHECK(Workspace::run(line + "--devices 0,1").out.find("A prediction") != std::string::npos);
}

TEST_CASE("unused GPUs are pointed out, and cores are divided") {
    CHECK(cli::unused_gpu_hint(3, 1).value().ends_with("add --devices 0,1,2"));
    CHECK_FALSE(cli::unused_gpu_hint(2, 2));
    const Workspace workspace;
    const std::string threads = message("the CPU, ", std::max(cli::allowed_cores() / 2, 1), " thread");
    CHECK_ENDS(Started{command + "bench --model model --seq 8 --steps 1 --device cpu --devices 0,1"}.outcome(), 0,
               threads.c_str(), "2 processes");
}

}  // namespace graft::test
