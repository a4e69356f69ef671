#include <algorithm>
#include <csignal>
#include <limits>
#include <utility>

#include "workspace.hpp"

namespace graft::test::training {

const std::string train = "train --model model --data data.jsonl ";
constexpr const char* adapter_weights = "out/adapter_model.safetensors";

/// Standard error, which calls `action` once the first step has been reported.
class AfterFirstStep : public std::stringbuf {
public:
    explicit AfterFirstStep(std::function<void()> action) : action_(std::move(action)) {}

private:
    int sync() override {
        if (action_ && str().find("step 1/") != std::string::npos) std::exchange(action_, {})();
        return 0;
    }

    std::function<void()> action_;
};

TEST_CASE_FIXTURE(Workspace, "train says what it trains, learns, and saves what it evaluated") {
    // 16 × (inputs + outputs) for each of the seven projections.
    CHECK_ENDS(run(train + "--out defaults"), 0, "LoRA of rank 16 and alpha 32 on 7 layers", "5,760 trainable",
               "2 steps over 10 examples", "step 2/2", "tokens/s", "left");

    const auto trained =
        result(train + "--out out --method dora --base nf4 --epochs 20 --lr 1e-2 --eval-data data.jsonl");
    CHECK(trained["steps"] == 40);
    CHECK(trained["loss"] == trained["losses"][39]);
    CHECK(trained["trainable_parameters"] == 5760 + 176);
    CHECK(trained["peak_gib"] > 0);
    CHECK(trained["footprint_gib"] > 0);
    CHECK(trained["eval_loss"] < loss("eval --model model --data data.jsonl") / 3);
    CHECK(trained["eval_loss"] == loss("eval --adapter out --data data.jsonl"));
    CHECK(trained["eval_loss"] != loss("eval --adapter out --data data.jsonl --base f32"));
    CHECK(result("generate --adapter out --prompt", {"Count to 3"})["text"].get<std::string>().starts_with("no"));
}

TEST_CASE_FIXTURE(Workspace, "8 × 1, 2 × 4 and 1 × 8 train alike, dropout on") {
    const auto losses = [&](int batch) {
        return result(message(train, "--steps 6 --lr 1e-2 --dropout 0.2 --out out", batch, " --batch ", batch,
                              " --accumulate ", 8 / batch))["losses"]
            .get<std::vector<double>>();
    };
    const std::vector<double> whole = losses(8);
    CHECK(whole[4] < whole[0] - 0.5);
    for (const int batch : {2, 1}) {
        const std::vector<double> split = losses(batch);
        for (int step = 0; step < 6; ++step) CHECK(split.at(step) == doctest::Approx(whole[step]).epsilon(1e-4));
    }
}

TEST_CASE_FIXTURE(Workspace, "a single step is not lost to the default warm-up") {
    CHECK(result(train + "--out out --steps 1 --eval-data data.jsonl")["eval_loss"] <
          loss("eval --model model --data data.jsonl"));
}

TEST_CASE_FIXTURE(Workspace, "--no-shuffle keeps the file's order, and holds out its end") {
    write("ids.jsonl", "{\"input_ids\": [1, 2]}\n{\"input_ids\": [1, 2, 3]}\n{\"input_ids\": [1, 2, 3, 4, 5]}\n");
    const std::string call = "train --model model --data ids.jsonl --batch 1 --holdout 0.3 --no-shuffle ";
    for (const int steps : {1, 2, 3}) {
        const auto trained = result(message(call, "--steps ", steps, " --out out", steps));
        CHECK(trained["tokens"] == (steps == 2 ? 2 : 1));
        CHECK(trained["eval_tokens"] == 4);
    }
    CHECK_ENDS(run(call + "--out out --steps 3 --eval-every 2"), 0, "step 2: held-out loss", "step 3: held-out loss");
}

TEST_CASE_FIXTURE(Workspace, "the recorded settings repeat the training from any folder") {
    const std::string name = "a \"#1\", b\\c é\x7f.jsonl";
    std::filesystem::copy("data.jsonl", name);
    result(
        "train --model model --out out --steps 3 --rank 3 --rslora --dropout 0.1 --seed 7 --holdout 0.2 --lr 0.01 "
        "--no-chat --targets q_proj,lm_head,embed_tokens --data",
        {name});
    std::filesystem::current_path("model");
    result("train --config ../out/graft.toml --out ../again");
    CHECK(read_file(path() / "again/adapter_model.safetensors") == read_file(path() / adapter_weights));
    CHECK(result("train --config ../out/graft.toml --out ../epochs --epochs 2")["steps"] == 2);
}

TEST_CASE_FIXTURE(Workspace, "an adapter is used in the prompt format that it was trained with") {
    write("text.jsonl", R"({"text": "plain words"})");
    const auto tokens = [&](const std::string& flags) { return run("tokenize --data data.jsonl " + flags).out; };
    result(train + "--out chat");
    result(train + "--out plain --no-chat");
    result("train --model model --data text.jsonl --out text");
    CHECK(tokens("--model model") != tokens("--model model --no-chat"));
    CHECK(tokens("--adapter chat") == tokens("--model model"));
    CHECK(tokens("--adapter plain") == tokens("--model model --no-chat"));
    CHECK(tokens("--adapter text") == tokens("--model model --no-chat"));
    CHECK(tokens("--adapter plain --no-chat=false") == tokens("--model model"));
}

TEST_CASE_FIXTURE(Workspace, "the adapter's config decides, and a flag that disagrees is refused") {
    const std::string shape = " --method dora --rank 4 --alpha 6 --targets self_attn.q_proj,v_proj";
    const auto first = result(train + "--out out --lr 1e-2 --eval-data data.jsonl" + shape);
    const std::string further = "train --data data.jsonl --adapter out --out ./out/ --batch 10 ";
    const std::string before = read_file(adapter_weights);
    CHECK_ENDS(run(further + "--method lora"), 2, "--method", "dora");
    CHECK_ENDS(run(further + "--rank 16"), 2, "--rank is 16", "has 4");
    CHECK_ENDS(run(further + "--alpha 8"), 2, "--alpha is 8", "has 6");
    CHECK_ENDS(run(further + "--dropout 0.1"), 2, "--dropout");
    CHECK_ENDS(run(further + "--rslora"), 2, "--rslora");
    for (const char* targets : {"q_proj", "q_proj,v_proj,k_proj", "q_proj,v_proj,typo"}) {
        CHECK_ENDS(run(further + "--targets " + targets), 2, "--targets", "adapts q_proj, v_proj");
    }
    CHECK(read_file(adapter_weights) == before);

    CHECK(loss(further + shape) == doctest::Approx(first["eval_loss"].get<double>()));
    CHECK(read_file(adapter_weights) != before);
}

TEST_CASE_FIXTURE(Workspace, "other work in --out is never overwritten") {
    result(train + "--out out");
    result(train + "--out other");
    const std::string before = read_file(adapter_weights);
    CHECK_ENDS(run(train + "--out out --seed 1"), 2, "--out out already holds");
    CHECK_ENDS(run(train + "--out out --adapter other"), 2, "--out out already holds");
    CHECK(read_file(adapter_weights) == before);
    CHECK_ENDS(run(train + "--out model"), 2, "already holds config.json");
    CHECK_ENDS(run(train + "--out data.jsonl"), 2, "is a file");
    CHECK_ENDS(run(train + "--out data.jsonl/out"), 2, "data.jsonl/out");

    const auto second_run = [&] { CHECK_ENDS(run(train + "--out shared"), 2, "in use by another"); };
    CHECK_ENDS(run(train + "--out shared", {}, AfterFirstStep{second_run}), 0, "step 1/");
}

TEST_CASE_FIXTURE(Workspace, "bad data is refused before the weights are read") {
    CHECK_ENDS(run(train + "--out out --targets q_porj"), 2, "q_porj", "q_proj");
    write("model/model.safetensors", "damaged");
    const auto on = [&](const std::string& rows, const std::string& flags = "") {
        write("bad.jsonl", rows);
        return run("train --model model --out out --data bad.jsonl " + flags);
    };
    CHECK_ENDS(on("\n{\"input_ids\": [1, 401]}"), 2, "bad.jsonl, line 2", "401");
    CHECK_ENDS(on(R"({"input_ids": [1, 2], "labels": [1, 999]})"), 2, "line 1", "999");
    CHECK_ENDS(on(R"({"txt": "a"})"), 2, "line 1", "txt");
    CHECK_ENDS(on(R"({"messages": [{"role": "user", "content": "a"}]})", "--no-chat"), 2, "line 1", "chat template");
    CHECK_ENDS(on(""), 2, "no rows");
    CHECK_ENDS(on(R"({"prompt": "a b c d", "completion": "e"})", "--seq 3"), 2, "no example has a target");
    CHECK_ENDS(on(R"({"text": "a"})", "--holdout 0.1"), 2, "leaves none");
    CHECK_ENDS(on(R"({"text": "a"})", "--eval-data missing.jsonl"), 2, "missing.jsonl");
    CHECK_ENDS(on(R"({"text": "a"})", "--eval-data data.jsonl --holdout 0.1"), 2, "not both");
    CHECK_ENDS(on(R"({"text": "a"})", "--eval-every 2"), 2, "--eval-every needs");
    CHECK_ENDS(on(R"({"text": "a b"})"), 2, "model.safetensors");
    CHECK(!path_exists("out"));
}

TEST_CASE_FIXTURE(Workspace, "examples that are cut or left without a target are counted") {
    write("ids.jsonl", R"({"input_ids": [1, 2, 3]}
        {"input_ids": [1, 2, 3, 4]}
        {"input_ids": [1, 2, 3, 4], "labels": [-100, -100, -100, 4]})");
    CHECK_ENDS(run("train --model model --data ids.jsonl --out out --seq 3"), 0,
               "2 of 3 examples cut to --seq 3 (the first on line 2)", "1 of 3 examples left with no target",
               "over 2 examples of 6 tokens, 4 of them targets");
}

TEST_CASE_FIXTURE(Workspace, "steps without a finite gradient are reported") {
    write_model("broken", [](const std::string& name, std::vector<float>& values) {
        if (name == "model.embed_tokens.weight") values[7 * hidden] = std::numeric_limits<float>::infinity();
    });
    const std::string good = "{\"input_ids\": [1, 2, 3]}\n";
    const std::string bad = "{\"input_ids\": [7, 2, 3]}\n";
    const std::string call = "train --model broken --data ids.jsonl --batch 1 --no-shuffle --out ";
    write("ids.jsonl", good + bad + good);
    CHECK_ENDS(run(call + "some"), 0, "step 2 was skipped");
    CHECK(result(call + "counted")["skipped_steps"] == 1);

    write("ids.jsonl", bad);
    CHECK_ENDS(run(call + "none"), 1, "no step had a finite gradient");
    CHECK(!path_exists("none"));

    std::string rows = good;
    for (int i = 0; i < 10; ++i) rows += bad;
    write("ids.jsonl", rows);
    CHECK_ENDS(run(call + "out"), 1, "10 steps in a row", "is in out");
    CHECK(path_exists(adapter_weights));
}

TEST_CASE_FIXTURE(Workspace, "Ctrl-C and SIGTERM save the adapter so far") {
    const std::string call = train + "--schedule constant --warmup 0 --out ";
    result(call + "one --steps 1");
    for (const int signal : {SIGINT, SIGTERM}) {
        CHECK_ENDS(run(call + "out --steps 1000", {}, AfterFirstStep{[=] { std::raise(signal); }}), 1,
                   "interrupted after step 1 of 1000");
        CHECK(read_file(adapter_weights) == read_file("one/adapter_model.safetensors"));
        std::filesystem::remove_all("out");
    }
}

}  // namespace graft::test::training
