#include <array>
#include <functional>

#include "models/tiny.hpp"
#include "support/errors.hpp"

namespace graft::test {

namespace {

/// The gradients that `backward` leaves in a model's parameters, end to end.
std::vector<float> model_gradients(const AnyDecoder& model, const std::function<void()>& backward) {
    const AdamW holder{parameters(model)};
    model.backend().zero(holder.gradients().write());
    backward();
    return holder.gradients().to_vector();
}

}  // namespace

TEST_CASE("a fresh adapter leaves the logits unchanged on every storage") {
    using Kind = AnyStorage::Kind;
    for (const Kind storage : {Kind::f32, Kind::bf16, Kind::nf4, Kind::fp4}) {
        Cpu<> cpu;
        Rng rng;
        AnyDecoder model = TinyCase{"llama", "", storage}.load(cpu);
        const auto before = tiny_logits(model);
        CHECK(attach(model, {.rank = 3, .method = Method::dora}, {}, rng) == 14);
        CHECK(attach(model, {.rank = 3, .method = Method::dora}, {"embed_tokens", "lm_head"}, rng) == 2);
        CHECK(relative_distance(tiny_logits(model), before) < 1e-6);
    }
}

TEST_CASE("a mistyped target is refused with the real names, and attaches nothing") {
    Cpu<> cpu;
    Rng rng;
    AnyDecoder model = TinyCase{"llama"}.load(cpu);
    CHECK_FAILS(attach(model, {}, {"q_proj", "proj"}, rng), "'proj'", "down_proj", "lm_head");
    CHECK(parameters(model).empty());
}

TEST_CASE("merged and unmerged models give the live model's logits") {
    for (const TinyCase& each : adapted_cases) {
        INFO(each.name());
        Cpu<> cpu;
        AnyDecoder model = each.load(cpu);
        const auto live = tiny_logits(model);
        merge(model);
        CHECK(relative_distance(tiny_logits(model), live) < 1e-5);
        unmerge(model);
        CHECK(relative_distance(tiny_logits(model), live) < 1e-5);
    }
}

TEST_CASE("merging an adapter into a tied head leaves the embedding alone") {
    Cpu<> cpu;
    Rng rng;
    AnyDecoder model = TinyCase{"llama"}.load(cpu);
    const Weight<Cpu<>>& table = model.backbone.embed_tokens.base().weight;
    const Weight<Cpu<>>& head = model.lm_head.base().weight;
    REQUIRE(table.array().data == head.array().data);
    const auto before = table.decode().to_vector();
    attach(model, {.rank = 3}, {"lm_head"}, rng);
    disturb(model, rng);
    const auto live = tiny_logits(model);

    merge(model);
    CHECK(table.decode().to_vector() == before);
    CHECK(head.decode().to_vector() != before);
    CHECK(relative_distance(tiny_logits(model), live) < 1e-5);
}

TEST_CASE("a batch gives the loss and gradients of its examples taken one by one") {
    Cpu<> cpu;
    const AnyDecoder model = dropping_llama(cpu);
    const std::vector<Example> examples = tiny_examples();
    const Batch whole{examples};
    double sum = 0;
    const auto apart = model_gradients(model, [&] {
        for (Index i = 0; i < std::ssize(examples); ++i) {
            const Tensor<> loss = model.loss(Batch{std::span{examples}.subspan(i, 1), i}, whole.targets());
            sum += loss.item();
            loss.backward();
        }
    });
    CHECK(model.loss(whole).item() == doctest::Approx(sum).epsilon(1e-6));
    CHECK(relative_distance(model_gradients(model, [&] { model.loss(whole).backward(); }), apart) < 1e-5);
}

TEST_CASE("recomputed blocks give the same gradients with dropout on, in less memory") {
    for (const bool frozen_embedding : {false, true}) {
        Cpu<> cpu;
        AnyDecoder model = dropping_llama(cpu);
        if (frozen_embedding) model.backbone.embed_tokens.exchange({});
        const Batch batch{tiny_examples()};
        Index held = 0;
        const auto backward = [&] {
            const Tensor<> loss = model.loss(batch);
            held = cpu.memory().live;
            loss.backward();
        };
        const auto expected = model_gradients(model, backward);
        for (const Index blocks : {1, 2}) {
            const Index held_before = held;
            model.backbone.recomputed_blocks = blocks;
            CHECK(relative_distance(model_gradients(model, backward), expected) < 1e-5);
            CHECK(held < held_before);
        }
    }
}

TEST_CASE("the backbone takes embeddings in place of ids") {
    Cpu<> cpu;
    const AnyDecoder model = TinyCase{"llama", "lora_ends"}.load(cpu);
    const Batch batch{tiny_examples()};
    const Tensor<> hidden = model.backbone(model.backbone.embed_tokens(batch.ids()), batch);
    CHECK(relative_distance(model.lm_head(hidden).to_vector(), recorded("lora_ends.logits")) < 1e-5);
}

TEST_CASE("the loss never holds tokens x vocabulary") {
    constexpr Index tokens = 1200;
    constexpr Index vocabulary = 50'000;
    for (const char* const target : {"q_proj", "lm_head"}) {
        Cpu<> cpu;
        Rng rng;
        RandomWeights weights;
        AnyDecoder model{
            cpu, {.vocabulary = vocabulary, .hidden = 8, .intermediate = 8, .layers = 1, .heads = 1}, weights};
        attach(model, {.rank = 2}, {target}, rng);
        const std::vector<Token> ids(tokens, 1);
        model.loss(Batch{std::array{Example{ids, ids}}}).backward();
        CHECK(cpu.memory().peak < tokens * vocabulary * Index{sizeof(float)} * 2 / 3);
    }
}

TEST_CASE("a batch that the model cannot take is refused") {
    Cpu<> cpu;
    const AnyDecoder model = TinyCase{"llama"}.load(cpu);
    const auto loss_of = [&](const Example& example) { return model.loss(Batch{std::array{example}}); };
    CHECK_FAILS(loss_of({{1, 67}, {1, 2}}), "67");
    CHECK_FAILS(loss_of({{1, -3}, {1, 2}}), "-3");
    CHECK_FAILS(loss_of({{1, 2}, {1, 67}}), "67");
    CHECK_FAILS(loss_of({{1, 2}, {1}}), "2 tokens but 1 labels");
    CHECK_FAILS(loss_of({{1, 2}, {1, ignored_label}}), "no target");
    CHECK_FAILS(model.logits(Batch{}), "at least one token");
}

}  // namespace graft::test
