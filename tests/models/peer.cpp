// graft against what tests/parity/record_models.py recorded.
#include <graft/train/trainer.hpp>

#include "models/tiny.hpp"

namespace graft::test {

TEST_CASE("logits and greedy tokens are those of transformers") {
    for (const std::string base : {"llama", "mistral", "qwen2", "qwen3", "gpt2"}) {
        CAPTURE(base);
        Cpu<> cpu;
        const AnyDecoder model = TinyCase{base}.load(cpu);
        CHECK(relative_distance(tiny_logits(model), recorded(base + ".logits")) < 1e-5);
        const std::vector<float> greedy = recorded(base + ".greedy");
        CHECK(generate(model, tiny_examples().back().input_ids, {.max_tokens = std::ssize(greedy)}) ==
              std::vector<Token>(greedy.begin(), greedy.end()));
    }
}

TEST_CASE("PEFT's adapters give PEFT's logits, and train as they do in PEFT") {
    for (const TinyCase& each : adapted_cases) {
        INFO(each.name());
        Cpu<> cpu;
        const AnyDecoder model = each.load(cpu);
        CHECK(relative_distance(tiny_logits(model), recorded(each.name() + ".logits")) < 1e-5);
        CHECK(relative_distance(tiny_logits(model), recorded(each.base + ".logits")) > 1e-2);

        Trainer trainer{model, {.batch = 3, .optimizer = {.lr = 2e-3, .clip = 1}}};
        for (const float expected : recorded(each.name() + ".losses")) {
            CHECK(std::abs(trainer.step(tiny_examples()).loss - expected) < 1e-4);
        }
    }
}

TEST_CASE("four-bit weights stand for the values that they do in bitsandbytes") {
    Cpu<> cpu;
    const Tensor<> matrix = upload(cpu, {131, 129}, recorded("matrix"));
    const auto decoded = [&](auto storage) { return Weight<Cpu<>>{matrix, storage}.decode().to_vector(); };
    CHECK(decoded(FourBit<NormalFloat4, 64, Scales::f32>{}) == recorded("matrix.nf4"));
    CHECK(relative_distance(decoded(FourBit<Float4, 64, Scales::f32>{}), recorded("matrix.fp4")) < 1e-6);
    CHECK(relative_distance(decoded(NF4{}), recorded("matrix.nf4_nested")) < 1e-6);
}

}  // namespace graft::test
