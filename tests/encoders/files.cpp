#include "encoders/tiny.hpp"
#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace graft::test {
namespace {

/// Loads a fixture after a JSON merge patch of its config.
AnyEncoder load_patched(Cpu<>& cpu, const std::string& name, std::string_view patch) {
    const TempFolder folder;
    nlohmann::json config = read_json(encoder_file(name) / "config.json");
    config.merge_patch(nlohmann::json::parse(patch));
    folder.write("config.json", config.dump());
    std::filesystem::copy(encoder_file(name) / "model.safetensors", folder.path());
    return load<AnyEncoder>(cpu, folder.path());
}

}  // namespace

TEST_CASE("encoders: a saved adapter brings back its head, labels, pooling and fresh pooler") {
    const Classes classes{{"a", "b", "c", "é"}, Pooling::mean};
    for (const std::string& name : encoder_names) {
        CAPTURE(name);
        Cpu<> cpu;
        Rng rng;
        auto model = load<AnyEncoder>(cpu, encoder_file(name), {}, 1, classes);
        CHECK(attach(model, {.rank = 2}, {"value", "dense"}, rng) == (name == "bert" ? 9 : 8));
        disturb(model, rng);
        const TempFolder folder;
        save_adapter(model, folder.path());

        const nlohmann::json config = read_json(folder / adapter_config_file);
        CHECK(config["task_type"] == "SEQ_CLS");
        using Names = std::vector<std::string>;
        CHECK(config["modules_to_save"].get<Names>() ==
              (name == "bert_mlm" ? Names{"bert.pooler", "classifier"} : Names{"classifier"}));

        auto other = load<AnyEncoder>(cpu, encoder_file(name), {}, 2);
        load_adapter(other, folder.path());
        CHECK(other.classes() == classes);
        CHECK(class_logits(other) == class_logits(model));
        Cpu<> second;
        CHECK(class_logits(to(second, other)) == class_logits(model));
    }
}

TEST_CASE("encoders: a whole saved model brings back its head") {
    for (const std::string& name : encoder_names) {
        CAPTURE(name);
        Cpu<> cpu;
        auto model = load<AnyEncoder>(cpu, encoder_file(name));
        load_adapter(model, encoder_file(name + "_adapter"));
        const TempFolder folder;
        save_model(model, encoder_file(name), folder / "out", {.config = classifier_json(model.config())});
        const auto saved = load<AnyEncoder>(cpu, folder / "out");
        CHECK(saved.classes() == model.classes());
        CHECK(relative_distance(class_logits(saved), class_logits(model)) < 1e-5);
    }
}

TEST_CASE("encoders: a refused adapter leaves the head as it was") {
    Cpu<> cpu;
    auto model = load<AnyEncoder>(cpu, encoder_file("bert"));
    const std::vector<float> before = class_logits(model);
    CHECK_FAILS(load_adapter(model, encoder_file("esm_mlm_adapter")), "no tensor for");
    CHECK_FAILS(load_adapter(model, peer_file("lora")), "no classifier");
    CHECK(class_logits(model) == before);
}

TEST_CASE("encoders: a head is the checkpoint's for its own labels, and otherwise follows from the seed") {
    Cpu<> cpu;
    const auto logits = [&](const char* name, std::uint64_t seed, const Classes& classes) {
        return class_logits(load<AnyEncoder>(cpu, encoder_file(name), {}, seed, classes));
    };
    CHECK(logits("esm", 1, {{"red", "green", "blue"}}) == logits("esm", 2, {}));
    CHECK(logits("esm", 1, {{"red", "blue", "green"}}) != logits("esm", 2, {{"red", "blue", "green"}}));
    CHECK(logits("bert_mlm", 1, {}) == logits("bert_mlm", 1, {}));
    CHECK(logits("bert_mlm", 1, {}) != logits("bert_mlm", 2, {}));
    CHECK_FAILS(logits("esm", 0, {{"one"}}), "labels, not 1");
    CHECK_FAILS(logits("esm", 0, {{"same", "same"}}), "'same'");
}

TEST_CASE("encoders: a config's dropouts are read, and what is unsupported is refused by name") {
    Cpu<> cpu;
    const EncoderConfig config =
        load_patched(cpu, "bert",
                     R"({"hidden_dropout_prob": null, "attention_probs_dropout_prob": 0.2, "classifier_dropout": 0.3})")
            .config();
    CHECK(std::array{config.hidden_dropout, config.attention_dropout, config.head_dropout} ==
          std::array{0.1, 0.2, 0.3});

    CHECK_FAILS(load_patched(cpu, "bert", R"({"position_embedding_type": "relative_key"})"), "relative_key");
    CHECK_FAILS(load_patched(cpu, "esm", R"({"position_embedding_type": null})"), "absolute is not supported");
    CHECK_FAILS(load_patched(cpu, "bert", R"({"is_decoder": true})"), "is_decoder");
    CHECK_FAILS(load_patched(cpu, "bert", R"({"model_type": "roberta"})"), "roberta");
    CHECK_FAILS(load_patched(cpu, "bert", R"({"problem_type": "regression"})"), "regression");
    CHECK_FAILS(load_patched(cpu, "bert", R"({"num_attention_heads": 7})"), "config.json", "7 heads");
    CHECK_FAILS(load_patched(cpu, "bert", R"({"hidden_dropout_prob": 1})"), "dropout");
    CHECK_FAILS(load_patched(cpu, "bert", R"({"id2label": {"1": null}})"), "id2label.1");
    CHECK_FAILS(load_patched(cpu, "esm", R"({"mask_token_id": null})"), "mask_token_id");
    CHECK_FAILS(load_patched(cpu, "esm", R"({"num_hidden_layers": 1})"), "layer.1", "no use for");
}

TEST_CASE("encoders: examples that do not fit the model are refused") {
    Cpu<> cpu;
    const auto model = load<AnyEncoder>(cpu, encoder_file("bert"));
    const auto loss = [&](const std::vector<Example>& examples) { return model.loss(Batch{examples}); };
    CHECK_FAILS(loss({{std::vector<Token>(38, 4), {}, 0}}), "38 tokens", "37 positions");
    CHECK_FAILS(loss({{{4}, {}, 3}}), "class label: 3 is out of range");
    CHECK_FAILS(loss({{{4}, {}, ignored_label}}), "a class of 0 or more");
    CHECK_FAILS(loss({{{}, {}, 0}}), "needs a token");
    CHECK_FAILS(loss({{{4, 5}, {4, 5}}}), "class label on every example");
    CHECK_FAILS(loss({{{4, 5}, {4, 5}}, {{4}, {}, 0}}), "or none has");
    CHECK_FAILS(DeviceBatch(cpu, Batch{labelled_examples()}, 4),
                "not on class labels");  // as a decoder's loss makes it
}

}  // namespace graft::test
