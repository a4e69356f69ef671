#include <graft/backend/dry_cpu.hpp>
#include <graft/train/planner.hpp>

#include "encoders/tiny.hpp"

namespace graft::test {
namespace {

using DryEncoder = OnBackend<AnyEncoder, Dry<>>;

struct Inner {
    AnyEncoder model;
    void visit(auto&& member) { member("model", model); }
};

struct Outer {
    Inner inner;
    Cpu<>& backend() const { return inner.model.backend(); }
    Tensor<> loss(const Batch& batch, Index step_targets) const { return inner.model.loss(batch, step_targets); }
    void visit(auto&& member) { member("inner", inner); }
};

struct Trained {
    std::vector<float> values;
    Index peak;
};

/// A large epsilon keeps AdamW from hiding the size of a gradient.
template <Trainable M>
Trained train_briefly(M model, Index batch, Index recomputed) {
    recompute_blocks(model, recomputed);
    Trainer trainer{model, {.batch = batch, .optimizer = {.lr = 0.1, .epsilon = 1}}};
    for (int step = 0; step < 3; ++step) trainer.step(labelled_examples());
    return {trained_values(model), model.backend().memory().peak};
}

}  // namespace

TEST_CASE("encoders: splitting a step or recomputing does not change the update, with dropout everywhere") {
    for (const std::string name : {"bert", "esm"}) {
        for (const Pooling pooling : {Pooling::first, Pooling::mean}) {
            CAPTURE(name);
            const auto run = [&](Index batch, Index recomputed) {
                Cpu<> cpu;
                return train_briefly(adapted_encoder(cpu, dropping_config(name, pooling)), batch, recomputed).values;
            };
            const std::vector<float> whole = run(4, 0);
            CHECK(relative_distance(run(1, 0), whole) < 1e-6);
            CHECK(relative_distance(run(3, 2), whole) < 1e-6);
        }
    }
}

TEST_CASE("encoders: each of a config's dropouts acts in training, and only then") {
    for (const std::string name : {"bert", "esm"}) {
        Cpu<> cpu;
        const EncoderConfig plain = encoder_config(ModelConfig{encoder_file(name)});
        const std::vector<float> expected = class_logits(adapted_encoder(cpu, plain, 0));
        for (const auto field :
             {&EncoderConfig::hidden_dropout, &EncoderConfig::attention_dropout, &EncoderConfig::head_dropout}) {
            EncoderConfig config = plain;
            config.*field = 0.3;
            const AnyEncoder model = adapted_encoder(cpu, config, 0);
            CHECK(class_logits(model) == expected);
            CHECK(relative_distance(model.class_logits(Batch{labelled_examples()}).to_vector(), expected) > 1e-2);
        }
    }
}

TEST_CASE("encoders: finishing only the first tokens gives what finishing all would, masks included") {
    for (const std::string name : {"bert", "esm"}) {
        Cpu<> cpu;
        const AnyEncoder model = adapted_encoder(cpu, dropping_config(name));
        const auto batch = model.backbone.prepare(Batch{labelled_examples()});
        CHECK(relative_distance(model.backbone.pooled(batch, Pooling::first).to_vector(),
                                gather(model.backbone(batch), batch.first_rows).to_vector()) < 1e-5);
    }
}

TEST_CASE("encoders: scaling and summing rows have the right gradients") {
    Cpu<double> cpu;
    Rng rng;
    const auto x = parameter(randn(cpu, {5, 3}, rng));
    const auto factors = tensor(cpu, {0.5, -2});
    const Indices groups{cpu, std::vector<Token>{0, 1, 1, 0, 1}};
    CHECK(gradcheck([&] { return scale_rows(sum_groups(x, groups, 2), factors); }, std::vector{x}) < 1e-7);
}

TEST_CASE("encoders: a model within a user's structs trains with the same peak bytes and the same result") {
    for (const Index recomputed : {0, 1}) {
        Cpu<> first;
        Cpu<> second;
        const Trained bare = train_briefly(adapted_encoder(first, dropping_config("esm")), 4, recomputed);
        const Trained nested = train_briefly(Outer{{adapted_encoder(second, dropping_config("esm"))}}, 4, recomputed);
        CHECK(nested.peak == bare.peak);
        CHECK(nested.values == bare.values);
    }
}

TEST_CASE("encoders: the planner foresees the peak") {
    for (const std::string name : {"bert", "esm"}) {
        const EncoderConfig config = dropping_config(name, name == "bert" ? Pooling::first : Pooling::mean);
        const auto adapt = [](Module auto& model) {
            Rng rng;
            attach(model, {.rank = 3}, {}, rng);
        };
        const auto build = [&](Dry<>& dry) {
            NoWeights nothing;
            return DryEncoder{dry, config, nothing};
        };
        const std::vector<Example> step(8, {std::vector<Token>(37, 4), {}, 1});
        const Planner<DryEncoder> planner{{dry_cpu({.threads = 2}), build, adapt, {}, step[0], 8}};

        Cpu<> cpu{{.threads = 2}};
        RandomWeights weights;
        AnyEncoder model{cpu, config, weights};
        adapt(model);
        recompute_blocks(model, 1);
        Trainer trainer{model};
        for (int i = 0; i < 2; ++i) trainer.step(step);
        CHECK(planner.forecast({.recomputed_blocks = 1}).peak == cpu.memory().peak);
    }
}

TEST_CASE("encoders: rank 8 on query, key, value and dense of ESM-2 8M is 276,480 parameters") {
    Dry<> dry{dry_cpu({})};
    NoWeights nothing;
    const EncoderConfig config{.family = EncoderConfig::Family::esm,
                               .vocabulary = 33,
                               .hidden = 320,
                               .intermediate = 1280,
                               .layers = 6,
                               .heads = 20};
    DryEncoder model{dry, config, nothing};
    Rng rng;
    attach(model, {.rank = 8}, {"query", "key", "value", "dense"}, rng);
    CHECK(count_parameters(model.backbone).trainable == 276'480);
    CHECK(count_parameters(model).trainable == 276'480 + 321 * 320 + 321 * 2);
}

}  // namespace graft::test
