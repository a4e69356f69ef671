#include <graft/backend/dry.hpp>
#include <graft/backend/dry_cpu.hpp>

#include "models/tiny.hpp"
#include "support/errors.hpp"

namespace graft::test {

TEST_CASE("GPT-2 refuses positions past its table") {
    Cpu<> cpu;
    const AnyDecoder model = TinyCase{"gpt2"}.load(cpu);
    std::vector<Token> ids(301, 5);
    CHECK(std::isfinite(model.loss(Batch{std::array{Example{ids, ids}, Example{ids, ids}}}).item()));
    CHECK(generate(model, ids, {.max_tokens = 1}).size() == 1);
    CHECK_FAILS(generate(model, ids, {.max_tokens = 2}), "301 positions");
    ids.push_back(5);
    CHECK_FAILS(model.loss(Batch{std::array{Example{ids, ids}}}), "301 positions");
    CHECK_FAILS(model.loss(DeviceBatch{cpu, Batch{tiny_examples()}}), "DecoderBatch");
}

TEST_CASE("a config's dropout acts in training alone, by the seed, however the step is split or recomputed") {
    const std::vector<std::pair<std::string, std::string>> places{
        {"gpt2", "embd_pdrop"}, {"gpt2", "attn_pdrop"}, {"gpt2", "resid_pdrop"}, {"qwen3", "attention_dropout"}};
    for (const auto& place : places) {
        INFO(place.second);
        Cpu<> cpu;
        const TempFolder folder;
        copy_peer_model(place.first, {{place.second, 0.3}}, folder);
        const std::vector<Example> examples = tiny_examples();
        const Batch batch{examples};
        auto model = load<AnyDecoder>(cpu, folder.path(), {}, 1);
        CHECK(relative_distance(tiny_logits(model), recorded(place.first + ".logits")) < 1e-5);

        const float loss = model.loss(batch).item();
        CHECK(loss != TinyCase{place.first}.load(cpu).loss(batch).item());
        CHECK(loss != load<AnyDecoder>(cpu, folder.path(), {}, 2).loss(batch).item());
        model.backbone.recomputed_blocks = 2;
        const float head = model.loss(Batch{std::span{examples}.first(2)}, batch.targets()).item();
        const float tail = model.loss(Batch{std::span{examples}.subspan(2), 2}, batch.targets()).item();
        CHECK(std::abs(head + tail - loss) < 1e-5);
    }
}

TEST_CASE("a config alone gives a model of the size that its files do, in every storage") {
    using Kind = AnyStorage::Kind;
    for (const std::string base : {"qwen2", "qwen3", "gpt2", "bnb_nf4", "bnb_fp4", "bnb_int8"}) {
        for (const Kind kind : {Kind::as_stored, Kind::f32, Kind::nf4, Kind::int8}) {
            INFO(base, ' ', static_cast<int>(kind));
            const ModelConfig file{peer_file(base)};
            Cpu<> real;
            const AnyDecoder loaded = TinyCase{base, "", kind}.load(real);
            Cpu<> other;
            RandomWeights random{0, 0.02, file.is_bf16(), file.quantization()};
            const AnyDecoder imagined{other, file.decoder(), random, {kind}};
            CHECK(other.memory().live == real.memory().live);
            CHECK(std::isfinite(imagined.loss(Batch{tiny_examples()}).item()));

            Dry<> dry{dry_cpu()};
            NoWeights nothing{file.is_bf16(), file.quantization()};
            const OnBackend<AnyDecoder, Dry<>> planned{dry, file.decoder(), nothing, {kind}};
            CHECK(dry.memory().live == real.memory().live);
        }
    }
}

}  // namespace graft::test
