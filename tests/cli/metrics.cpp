#include <limits>

#include "cli/loss_curve.hpp"
#include "cli/tensorboard.hpp"
#include "long_runs.hpp"

namespace graft::test::metrics {

std::vector<nlohmann::json> rows_of(const std::string& folder) {
    std::istringstream lines{read_file(folder + "/metrics.jsonl")};
    std::vector<nlohmann::json> rows;
    for (std::string line; std::getline(lines, line);) rows.push_back(nlohmann::json::parse(line));
    return rows;
}

TEST_CASE_FIXTURE(Workspace, "the log has a line for each step and each evaluation") {
    const auto trained = result(long_run + "--out out");
    const auto rows = rows_of("out");
    REQUIRE(rows.size() == 15);
    CHECK(rows[1]["lr"] == 0.005);
    CHECK(rows[2]["step"] == 2);
    CHECK(rows[13]["loss"] == trained["loss"]);
    CHECK(rows[14]["eval_loss"] == trained["eval_loss"]);
}

TEST_CASE_FIXTURE(Workspace, "--pack fills steps by tokens, and gives the loss and gradient of unpacked examples") {
    std::string rows;
    for (const std::string ids : {"1,2,3,4,5", "6,7,8", "9,8,7,6,5,4,3", "2,1,2,3,4,5", "9,9", "3,5,7,9,2,4,6,8"}) {
        rows += message(R"({"input_ids": [)", ids, "]}\n");
    }
    write("ids.jsonl", rows);
    const std::string call = "train --model model --data ids.jsonl --no-shuffle --epochs 2 --dropout 0.2 --lr 1e-2 ";
    result(call + "--out packed --pack --seq 8 --batch 1 --accumulate 2");
    result(call + "--out unpacked --batch 1 --accumulate 3");
    const auto packed = rows_of("packed");
    const auto unpacked = rows_of("unpacked");
    REQUIRE(packed.size() == 4);
    for (std::size_t step = 0; step < 4; ++step) {
        CHECK(packed[step]["input_tokens"] == 15 + step % 2);
        for (const char* name : {"loss", "grad_norm"}) {
            CHECK(packed[step][name].get<double>() == doctest::Approx(unpacked.at(step)[name].get<double>()));
        }
    }

    const auto timed = result("bench --model model --pack --batch 2 --accumulate 2 --seq 16 --steps 2");
    CHECK(timed["step_ms"].get<double>() * timed["tokens_per_s"].get<double>() == doctest::Approx(64'000));
}

TEST_CASE("CRC-32C has its check value") { CHECK(cli::crc32c("123456789") == 0xe3069283); }

TEST_CASE("a loss curve stays small and finite, and its title stays text") {
    using enum cli::LossCurve::Series;
    cli::LossCurve curve{1'000'000};
    for (Index step = 1; step <= 1'000'000; ++step) curve.add(training, step, 2);
    curve.add(held_out, 5, std::numeric_limits<double>::quiet_NaN());
    const std::string svg = curve.svg("<script>&\x1b\xff");
    CHECK(svg.size() < 10'000);
    CHECK(svg.find("mean of 2,500 steps") != std::string::npos);
    CHECK(svg.find(">&lt;script&gt;&amp;\\x1b\\xff<") != std::string::npos);
    CHECK(svg.find("nan") == std::string::npos);
    CHECK(cli::LossCurve{1}.svg("").find("nan") == std::string::npos);
}

}  // namespace graft::test::metrics
