// Training a model's own weights, and the variations on adapters.
#include "models/tiny.hpp"
#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace graft::test {

TEST_CASE("an unfrozen model keeps its logits and its ties, and every gradient is right") {
    Cpu<> cpu;
    AnyDecoder model = TinyCase{"llama"}.load(cpu);
    const auto before = tiny_logits(model);
    const Index total = count_parameters(model).frozen;
    unfreeze(model);
    CHECK(tiny_logits(model) == before);
    CHECK(count_parameters(model).trainable == total);
    CHECK(count_parameters(model).frozen == 0);
    CHECK(model.lm_head.base().weight.array().data == model.backbone.embed_tokens.base().weight.array().data);

    // Along a tensor's own gradient, the loss rises by that gradient's norm.
    const Batch batch{tiny_examples()};
    model.loss(batch).backward();
    for (const auto& [name, tensor] : named_parameters(model)) {
        const Tensor<> start = copy_as<float>(tensor);
        const double norm = std::sqrt(sum(tensor.grad() * tensor.grad()).item());
        const auto loss_at = [&, moved = tensor](double distance) {
            moved.assign((start + distance / norm * moved.grad()).to_vector());
            return model.loss(batch).item();
        };
        const std::string path = name;  // Clang 14 cannot capture a structured binding
        INFO(path);
        CHECK(std::abs((loss_at(0.01) - loss_at(-0.01)) / 0.02 - norm) < 0.01 * norm + 1e-4);
        loss_at(0);
    }
}

TEST_CASE("modules trained beside adapters are untied, saved whole, and loaded into a frozen model") {
    Cpu<> cpu;
    Rng rng{2};
    const TempFolder folder;
    const TinyCase tiny{"llama", "", AnyStorage::Kind::nf4};
    AnyDecoder model = tiny.load(cpu);
    const auto table = model.backbone.embed_tokens.base().weight.decode().to_vector();
    attach(model, {.rank = 2}, {"q_proj"}, rng);
    unfreeze(model, {"lm_head", "layers.0.mlp", "norm"});
    disturb(model, rng);
    CHECK(model.backbone.embed_tokens.base().weight.decode().to_vector() == table);

    save_adapter(model, folder.path());
    CHECK(read_json(folder.path() / "adapter_config.json")["modules_to_save"] ==
          nlohmann::json{"lm_head", "model.layers.0.mlp", "model.norm"});
    AnyDecoder loaded = tiny.load(cpu);
    load_adapter(loaded, folder.path());
    CHECK(tiny_logits(loaded) == tiny_logits(model));
    CHECK(count_parameters(loaded).trainable == count_parameters(model).trainable);

    Cpu<> other;
    CHECK(tiny_logits(to(other, model)) == tiny_logits(model));
    CHECK(trained_values(to(other, model)) == trained_values(model));
}

TEST_CASE("GPT-2's trained projections are saved the way round that transformers keeps them") {
    Cpu<> cpu;
    Rng rng{2};
    const TempFolder folder;
    AnyDecoder model = TinyCase{"gpt2"}.load(cpu);
    attach(model, {.rank = 2}, {"c_fc"}, rng);
    unfreeze(model, {"attn"});
    save_adapter(model, folder.path());
    const Safetensors saved{folder / adapter_weights_file};
    const Safetensors original = Safetensors::in_folder(peer_file("gpt2"));
    for (const std::string name : {"transformer.h.0.attn.c_attn.weight", "transformer.h.0.attn.c_proj.weight"}) {
        const std::string key = original.find(name) != nullptr ? name : name.substr(name.find('.') + 1);
        std::vector<float> ours(original.find(key)->size());
        std::vector<float> theirs(ours.size());
        saved.read(message(peft_prefix, name), 0, ours);
        original.read(key, 0, theirs);
        CHECK(ours == theirs);
    }
    disturb(model, rng);
    save_adapter(model, folder.path());
    AnyDecoder loaded = TinyCase{"gpt2"}.load(cpu);
    load_adapter(loaded, folder.path());
    CHECK(tiny_logits(loaded) == tiny_logits(model));
}

TEST_CASE("saving a model needs no dense copy of a frozen weight") {
    Cpu<> cpu;
    const TempFolder folder;
    folder.write("source/config.json", R"({"model_type": "llama", "vocab_size": 20000, "hidden_size": 64,
        "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1})");
    RandomWeights weights;
    const AnyDecoder model{cpu, ModelConfig{folder / "source"}.decoder(), weights};
    cpu.reset_peak();
    save_model(model, folder / "source", folder / "out");
    CHECK(cpu.memory().peak - cpu.memory().live < 20000 * 64 * 4 / 10);
}

TEST_CASE("unfreezing refuses a mistyped name, and a layer that has an adapter") {
    Cpu<> cpu;
    AnyDecoder model = TinyCase{"llama", "dora"}.load(cpu);
    const Index before = count_parameters(model).trainable;
    CHECK_FAILS(unfreeze(model, {"norm", "lm_haed"}), "lm_haed", "lm_head");
    CHECK_FAILS(unfreeze(model, {"norm", "self_attn"}), "has an adapter");
    CHECK(count_parameters(model).trainable == before);
}

TEST_CASE("copies of a model run different adapters over one base") {
    Cpu<> cpu;
    const AnyDecoder first = TinyCase{"llama", "lora"}.load(cpu);
    const auto first_logits = tiny_logits(first);
    const Index live = cpu.memory().live;
    const AnyDecoder bare = without_adapters(first);
    CHECK(cpu.memory().live == live);
    AnyDecoder second = first;
    load_adapter(second, peer_file("dora"));

    CHECK(tiny_logits(second) == tiny_logits(TinyCase{"llama", "dora"}.load(cpu)));
    CHECK(tiny_logits(bare) == tiny_logits(TinyCase{"llama"}.load(cpu)));
    AnyDecoder third = first;
    load_adapter(third, peer_file("lora"));
    Rng rng;
    disturb(third, rng);
    CHECK(tiny_logits(first) == first_logits);
}

TEST_CASE("a frozen A stays as it is and is saved, and LoRA+ speeds up B alone") {
    Cpu<> cpu;
    const TempFolder folder;
    const auto moved = [&](const auto& prepare) {
        AnyDecoder model = TinyCase{"llama", "lora"}.load(cpu);
        prepare(model);
        const LowRank<Cpu<>> term = model.backbone.layers[0].v_proj->adapter().low_rank();
        const Tensor<> a = copy_as<float>(term.a);
        const Tensor<> b = copy_as<float>(term.b);
        AdamW optimizer{parameters(model), {.lr = 1e-3}};
        model.loss(Batch{tiny_examples()}).backward();
        optimizer.step();

        save_adapter(model, folder.path());
        AnyDecoder loaded = TinyCase{"llama"}.load(cpu);
        load_adapter(loaded, folder.path());
        CHECK(tiny_logits(loaded) == tiny_logits(model));
        return std::pair{std::sqrt(mse(term.a, a).item()), std::sqrt(mse(term.b, b).item())};
    };
    // AdamW's first step moves every value by its learning rate.
    const auto [frozen_a, plain_b] = moved([](AnyDecoder& model) { freeze_a(model); });
    const auto [plain_a, fast_b] = moved([](AnyDecoder& model) { use_lora_plus(model, 16); });
    CHECK(frozen_a == 0);
    CHECK(plain_a * 1e3 == doctest::Approx(1).epsilon(0.01));
    CHECK(plain_b * 1e3 == doctest::Approx(1).epsilon(0.01));
    CHECK(fast_b * 1e3 == doctest::Approx(16).epsilon(0.01));
}

}  // namespace graft::test
