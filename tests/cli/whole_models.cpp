// Training a model's own weights, and the verbs that write a whole model or a GGUF file.
#include "cli/workspace.hpp"

namespace graft::test::whole_models {

const std::string training = "train --model model --data data.jsonl --holdout 0.2 --no-shuffle --steps 6 --lr 0.02 ";

TEST_CASE("a merged model gives the loss of its adapter, on the base that the adapter was trained on") {
    const Workspace here;
    here.result(
        training +
        "--out adapter --base int8 --method dora --targets q_proj,up_proj --train-modules lm_head --lora-plus 2");
    const double live = here.loss("eval --adapter adapter --data data.jsonl");
    REQUIRE(live < here.loss("eval --model model --data data.jsonl") - 0.5);

    here.result("merge --adapter adapter --out merged");
    CHECK(here.loss("eval --model merged --data data.jsonl") == doctest::Approx(live).epsilon(1e-5));
    CHECK(here.result("merge --adapter adapter --out narrow --dtype bf16")["rounding_error"] > 1e-3);
    CHECK_ENDS(here.run("merge --adapter adapter --out merged"), 2, "new or empty");
    CHECK_ENDS(here.run("merge --model model --out other"), 2, "--adapter");
}

TEST_CASE("training without adapters writes a model folder, and its settings repeat the run") {
    for (const std::string method : {"--method full", "--method none --train-modules lm_head,norm"}) {
        const Workspace here;
        const nlohmann::json trained = here.result(training + "--out tuned " + method);
        CHECK(!path_exists("tuned/adapter_config.json"));
        CHECK(here.loss("eval --model tuned --data data.jsonl") <
              here.loss("eval --model model --data data.jsonl") - 0.5);
        CHECK(here.result("train --config tuned/graft.toml --out again")["eval_loss"] == trained["eval_loss"]);
        CHECK(read_file("again/model.safetensors") == read_file("tuned/model.safetensors"));
    }
}

TEST_CASE("flags that contradict the method are refused") {
    const Workspace here;
    CHECK_ENDS(here.run(training + "--out out --method full --rank 4"), 2, "--rank is for adapters");
    CHECK_ENDS(here.run(training + "--out out --method full --base nf4"), 2, "--base");
    CHECK_ENDS(here.run(training + "--out out --method none"), 2, "at least one parameter");
    CHECK_ENDS(here.run(training + "--out out --train-modules lm_haed"), 2, "lm_haed", "lm_head");
}

TEST_CASE("export writes LoRA as GGUF, and sends DoRA to merge") {
    const Workspace here;
    here.result(training + "--out lora --freeze-a");
    CHECK(here.result("export --adapter lora --out lora.gguf")["layers"] == 7);
    CHECK(read_file("lora.gguf").starts_with("GGUF"));
    here.result(training + "--out dora --method dora");
    CHECK_ENDS(here.run("export --adapter dora --out dora.gguf"), 2, "DoRA", "merge");
}

}  // namespace graft::test::whole_models
