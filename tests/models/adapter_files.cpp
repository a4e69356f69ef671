#include <graft/train/trainer.hpp>

#include "models/tiny.hpp"
#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace graft::test {

namespace {

/// A user's struct: a model, a head of its own, and two layers with trained biases, of which one has an adapter.
struct Scorer {
    struct Head {
        Tensor<> weight;
        void visit(auto&& member) { member("weight", weight); }
    };

    Scorer(Cpu<>& cpu, Rng rng)
        : model(TinyCase{"llama"}.load(cpu)),
          score{parameter(zeros(cpu, {2, 36}))},
          gate(Linear<AnyStorage>{randn(cpu, {3, 5}, rng), parameter(zeros(cpu, {3}))}),
          side_gate(Linear<AnyStorage>{randn(cpu, {3, 5}, rng), parameter(zeros(cpu, {3}))}) {}

    void visit(auto&& member) {
        member("language_model", model);
        member("score", score);
        member("gate", gate);
        member("side.gate", side_gate);
    }

    AnyDecoder model;
    Head score;
    AnyLinear gate, side_gate;
};

/// A recorded adapter whose config has these fields in place of its own.
void copy_adapter(const std::string& name, const nlohmann::json& fields, const TempFolder& folder) {
    nlohmann::json config = read_json(peer_file(name) / adapter_config_file);
    config.update(fields);
    write_json(folder / adapter_config_file, config);
    write_file(folder / adapter_weights_file, read_file(peer_file(name) / adapter_weights_file));
}

}  // namespace

TEST_CASE("a saved adapter reloads to the same logits, under PEFT's own tensor names") {
    for (const TinyCase& each : adapted_cases) {
        INFO(each.name());
        Cpu<> cpu;
        const TempFolder folder;
        const AnyDecoder model = each.load(cpu);
        save_adapter(model, folder.path());
        AnyDecoder reloaded = TinyCase{each.base, "", each.storage}.load(cpu);
        load_adapter(reloaded, folder.path());
        CHECK(tiny_logits(reloaded) == tiny_logits(model));

        auto names = Safetensors{peer_file(each.adapter) / adapter_weights_file}.names();
        std::erase_if(names, [](const std::string& name) { return name.ends_with("base_layer.weight"); });
        CHECK(Safetensors{folder / adapter_weights_file}.names() == names);
    }
}

TEST_CASE("every trainable tensor of a user's struct survives saving and loading") {
    Cpu<> cpu;
    Rng rng;
    const TempFolder folder;
    Scorer saved{cpu, Rng{1}};
    const AdapterOptions options{.rank = 2, .method = Method::dora};
    attach(saved, options, {"q_proj", "embed_tokens"}, rng);
    saved.gate.attach(options, rng);
    disturb(saved, rng);
    save_adapter(saved, folder.path());

    const Safetensors file{folder / adapter_weights_file};
    for (const char* const name : {"model.layers.1.self_attn.q_proj.lora_magnitude_vector", "score.weight",
                                   "gate.base_layer.bias", "side.gate.bias"}) {
        CHECK_MESSAGE(file.find(message(peft_prefix, name)) != nullptr, name);
    }
    const nlohmann::json config = read_json(folder / adapter_config_file);
    CHECK(config["modules_to_save"] == nlohmann::json::array({"score"}));
    CHECK(config["bias"] == "all");

    Scorer loaded{cpu, Rng{1}};
    load_adapter(loaded, folder.path());
    CHECK(trained_values(loaded) == trained_values(saved));
    CHECK_FAILS(load_adapter(loaded, peer_file("lora")), "no tensor for score.weight");
    loaded.score.weight = loaded.score.weight.detach();
    load_adapter(loaded, folder.path());  // modules_to_save makes it trainable again
    CHECK(trained_values(loaded) == trained_values(saved));
    nlohmann::json silent = config;
    silent["modules_to_save"] = nullptr;
    write_json(folder / adapter_config_file, silent);
    loaded.score.weight = loaded.score.weight.detach();
    CHECK_FAILS(load_adapter(loaded, folder.path()), "no place for", "score.weight");
}

TEST_CASE("an adapter that does not fit is refused, and changes nothing") {
    Cpu<> cpu;
    const TempFolder folder;
    AnyDecoder model = TinyCase{"llama", "lora"}.load(cpu);
    const auto before = tiny_logits(model);
    const auto load_with = [&](const std::string& name, const nlohmann::json& fields) {
        copy_adapter(name, fields, folder);
        load_adapter(model, folder.path());
    };
    CHECK_FAILS(load_with("dora", {{"use_dora", false}}), "no place for", "lora_magnitude_vector");
    CHECK_FAILS(load_with("lora", {{"use_dora", true}}), "no tensor for", "lora_magnitude_vector");
    CHECK_FAILS(load_with("dora", {{"r", 4}}), "lora_A.weight", "[4, 36]");
    CHECK_FAILS(load_with("dora", {{"alpha_pattern", {{"qproj", 9}}}}), "'qproj'", "q_proj");
    CHECK_FAILS(load_adapter(model, peer_file("dora_ends")), "embed_tokens");
    CHECK(tiny_logits(model) == before);

    merge(model);
    CHECK_FAILS(load_adapter(model, peer_file("dora")), "merged");
}

TEST_CASE("an adapter with a value that is not finite is neither loaded nor exported") {
    Cpu<> cpu;
    const TempFolder folder;
    AnyDecoder model = TinyCase{"llama", "lora"}.load(cpu);
    const auto before = tiny_logits(model);
    for (const float broken : {NAN, -INFINITY}) {
        copy_adapter("lora", nlohmann::json::object(), folder);
        const File file{folder / adapter_weights_file, O_WRONLY};
        file.write(file.size() - Index{sizeof broken}, std::as_bytes(std::span{&broken, 1}));
        CHECK_FAILS(load_adapter(model, folder.path()), "lora_B.weight", "not finite");
        CHECK_FAILS(export_gguf(folder.path(), peer_file("llama"), folder / "out.gguf"), "lora_B.weight", "not finite");
        CHECK(folder.entries() == 2);
    }
    CHECK(tiny_logits(model) == before);
}

TEST_CASE("after a switch, a load or a step, a model gives what a cold one does") {
    Cpu<> cpu;
    const TempFolder folder;
    AnyDecoder model = TinyCase{"llama", "lora_ends"}.load(cpu);
    const auto check_against = [&](const std::filesystem::path& adapter) {
        AnyDecoder cold = TinyCase{"llama"}.load(cpu);
        load_adapter(cold, adapter);
        CHECK(tiny_logits(model) == tiny_logits(cold));
        const std::vector<Token> prompt{1, 2, 3};
        CHECK(generate(model, prompt, {.max_tokens = 8}) == generate(cold, prompt, {.max_tokens = 8}));
    };
    check_against(peer_file("lora_ends"));
    load_adapter(model, peer_file("dora"));
    check_against(peer_file("dora"));

    Trainer trainer{model, {.optimizer = {.lr = 1e-2}}};
    trainer.step(tiny_examples());
    save_adapter(model, folder.path());
    check_against(folder.path());

    load_adapter(model, peer_file("dora"));
    check_against(peer_file("dora"));
    CHECK_FAILS(trainer.step(tiny_examples()), "make a new optimizer");
}

}  // namespace graft::test
