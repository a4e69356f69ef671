// What the GPU is compared with the CPU on, besides the catalogue.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <graft/adapters/any_adapter.hpp>
#include <graft/models/decoder.hpp>
#include <graft/nn/unfreeze.hpp>
#include <graft/train/memory_plan.hpp>

#include "ops/outcomes.hpp"

namespace graft::test {

/// Two layers with one A and one B.
struct SharedFactors {
    template <Backend B>
    Tensor<B> operator()(Inputs<B>& in) const {
        const Shape x{70, 256};
        const Projection<B> layer = cases::Branch{.outputs = 256, .rank = 8}(in, 0, x, Layout::linear);
        return project<B>(in.activation("x", x), std::array{layer, layer}).raw;
    }
};

/// The catalogue's awkward shapes take a GPU's element-wise kernels. These take the vector ones, and the paths that
/// only a GPU has: threads that walk several rows, each width of attention tile, terms that ride in a product, and
/// products of a few rows.
void for_each_aligned_case(auto add) {
    using namespace cases;
    for (const Shape& shape : {Shape{3, 48}, Shape{531, 160}, Shape{2, 16400}}) {
        for (const auto op : {Arithmetic::Op::square, Arithmetic::Op::mse}) add("arithmetic", Arithmetic{op, shape});
        add("gather", Gather{shape, Axis::rows, 70});
        add("dropout", Drop{shape, 0.5});
        for (const Pending& pending : {Pending{}, all_trained}) {
            add("finish", Finish{shape, pending, trained});
            add("rotary", Rotary{shape, pending, 2, 16});
            for (const bool option : {false, true}) {
                for (const Activation kind : {Activation::silu, Activation::gelu}) {
                    add("activate", Activate{shape, pending, kind, option});
                }
                add("norm without sums", AddNorm{shape, Pending{}, option, trained, Role::frozen, absent});
                add("norm", AddNorm{shape, pending, option, trained, trained, option ? trained : absent});
            }
        }
        add("cross_entropy", Loss{shape.rows(), shape.cols()});
    }
    for (const AttentionShape& shape : std::vector<AttentionShape>{{4, 2, 64, 0.125},
                                                                   {2, 1, 128, 0.09},
                                                                   {2, 1, 128, 0.09, true, 130},
                                                                   {2, 2, 16, 0.25, false},
                                                                   {1, 1, 80, 0.1, true, 64},
                                                                   {1, 1, 256, 0.06}}) {
        add("attention", Attention{shape, {0, 64, 65, 65, 330}});
        add("attention with dropout", Attention{shape, {0, 3, 90}, false, 0.3});
        if (shape.causal) add("cached attention", Attention{shape, {0, 70, 71, 200}, true});
    }
    add("shared factors", SharedFactors{});
    // Several tiles and spans of each product with a factor, at each padded rank and at one past them all.
    for (const Index rank : {1, 16, 23, 64, 72}) {
        for (const double dropout : {0.0, 0.25}) {
            const Branch first{272, Kind::nf4, rank, trained, absent, dropout};
            add("thin products", Project{{300, 328}, {first}});
            add("thin products of a group",
                Project{{139, 264},
                        {first, {8, Kind::bf16, 8, absent, absent, 0.5, Role::frozen}, {136, Kind::nf4, rank}}});
        }
        add("dora_gain", DoraGain{328, 139, rank, Kind::nf4, Layout::linear});
        add("riding term", Project{{24, 16}, {{32, Kind::nf4, rank}, {16, Kind::nf4, 72}}});
    }
    for (const Kind storage : {Kind::f32, Kind::bf16, Kind::nf4, Kind::int8}) {
        add("embed", Embed{40, 24, {64, storage, 8, trained}});
        add("linear_cross_entropy", Loss{24, 256, 32, storage, 0.25});
        add("dora_gain", DoraGain{128, 72, 8, storage, Layout::linear});
        for (const Index rows : {1, 3}) {
            add("few rows", Project{{rows, 1288}, {{37, storage, 40, trained, absent, 0.5}, {16, storage}}});
        }
        for (const Index inputs : {16, 64, 264}) {
            for (const double dropout : {0.0, 0.5}) {
                add("grouped project",
                    Project{{24, inputs},
                            {{32, storage, 8, trained, absent, dropout}, {16, storage}, {24, storage, 4}}});
            }
        }
    }
}

template <Backend B>
std::vector<Outcome> run_aligned_cases(B& backend) {
    std::vector<Outcome> outcomes;
    for_each_aligned_case([&](const char* name, const auto& op) {
        Inputs<B> in{backend, Spacing::packed};
        outcomes.push_back(outcome_of(message(name, " #", outcomes.size()), run_case(op, in), in));
    });
    return outcomes;
}

/// The masks of two steps, with rows that are named and rows that are not.
template <Backend B>
Numbers dropout_masks(B& backend) {
    const WideTensor<B> weight = parameter(zeros(backend, {1}));
    SGD<B> clock{{weight}};
    Numbers all;
    const auto draw_masks = [&] {
        for (const Index cols : {37, 64}) {
            const Numbers mask = numbers(dropout(full(backend, {3, cols}, 1), {0.5, 11}));
            all.insert(all.end(), mask.begin(), mask.end());
        }
    };
    draw_masks();
    clock.step();
    draw_masks();
    const ModeScope scope = with_row_ids(upload(backend, {3, 1}, std::vector<RowId>{{4, 0}, {4, 1}, {9, 70000}}));
    draw_masks();
    return all;
}

/// By default NF4 and DoRA with dropout.
struct SmallJob {
    DecoderConfig config{.vocabulary = 96, .hidden = 64, .intermediate = 192, .layers = 2, .heads = 4, .kv_heads = 2};
    AnyStorage storage{AnyStorage::Kind::nf4};
    std::optional<AdapterOptions> adapter = AdapterOptions{.rank = 8, .dropout = 0.1, .method = Method::dora};
    std::vector<Index> lengths{9, 20, 3};
    MemoryPlan plan{};
    bool cudnn = false;
    bool fp8 = false;

    /// With no adapter, everything is trained.
    void adapt(Module auto& model, Rng& rng) const {
        if (!adapter) return unfreeze(model);
        attach(model, *adapter, {}, rng);
    }
};

inline std::vector<Example> random_examples(const std::vector<Index>& lengths, Index vocabulary, Rng& rng) {
    std::vector<Example> examples;
    for (const Index length : lengths) {
        std::vector<Token> ids(length);
        for (Token& id : ids) id = static_cast<Token>(rng.below(vocabulary));
        examples.push_back({ids, ids});
    }
    return examples;
}

template <Backend B>
using SmallModel = Decoder<Adapted<Linear<AnyStorage, B>, AnyAdapter>>;

template <Backend B>
struct SmallTraining {
    static constexpr AdamWOptions options{.lr = 3e-3, .weight_decay = 0.01, .clip = 1};

    explicit SmallTraining(B& backend, const SmallJob& job = {})
        : model{backend, job.config, weights, job.storage}, max_tokens(job.plan.max_tokens) {
        Rng rng{5};
        job.adapt(model, rng);
        follow_plan(model, job.plan);
        examples = random_examples(job.lengths, job.config.vocabulary, rng);
    }

    Numbers losses(int steps) {
        Trainer trainer{model, {.max_tokens = max_tokens, .optimizer = options}};
        Numbers all(steps);
        for (double& loss : all) loss = trainer.step(examples).loss;
        return all;
    }

    RandomWeights weights{1, 0.05};
    SmallModel<B> model;
    Index max_tokens;
    std::vector<Example> examples;
};

/// The planner's peak for Cuda<bf16>, were every example as long as the first.
Index forecast_peak(const SmallJob& job);

// The same on Cpu<double>, from reference.cc.
const std::vector<Outcome>& reference_aligned_outcomes();
Numbers reference_dropout_masks();
Numbers reference_losses(int steps);

}  // namespace graft::test
