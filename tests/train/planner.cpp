#include <graft/backend/dry_cpu.hpp>
#include <graft/backend/dry_cuda.hpp>
#include <graft/train/planner.hpp>

#include "models/tiny.hpp"

namespace graft::test {
namespace {

using DryDecoder = OnBackend<AnyDecoder, Dry<>>;

struct PlannedJob {
    DecoderConfig config{.vocabulary = 301, .hidden = 48, .intermediate = 130, .layers = 5, .heads = 4, .kv_heads = 2};
    AnyStorage storage{AnyStorage::Kind::nf4};
    std::optional<AdapterOptions> adapter = AdapterOptions{.rank = 5};  // none trains everything
    std::vector<std::string> targets{};
    TrainerOptions options{.batch = 4};
    Index length = 70;
    Index per_step = 12;
    CpuOptions cpu_options{.threads = 2};

    void adapt(Module auto& model) const {
        Rng rng;
        if (!adapter) return unfreeze(model);
        attach(model, *adapter, targets, rng);
    }

    Example example(Index tokens) const { return {std::vector<Token>(tokens, 3), std::vector<Token>(tokens, 3)}; }

    Planner<DryDecoder> planner() const { return planner(dry_cpu(cpu_options)); }

    Planner<DryDecoder> planner(const DryTarget& target) const {
        const auto build = [this](Dry<>& dry) {
            NoWeights nothing;
            return DryDecoder{dry, config, nothing, storage};
        };
        return Planner<DryDecoder>{
            {target, build, [this](DryDecoder& model) { adapt(model); }, options, example(length), per_step}};
    }

    struct Outcome {
        MemoryUse memory;
        std::vector<float> values;
    };

    /// Runs for real, on examples whose lengths `next_length` gives.
    Outcome run(const Forecast& forecast, int steps, auto next_length) const {
        Cpu<> cpu{cpu_options};
        cpu.reserve(Index{1} << 28);
        RandomWeights weights;
        AnyDecoder model{cpu, config, weights, storage};
        adapt(model);
        follow_plan(model, forecast.plan);
        TrainerOptions planned = options;
        planned.max_tokens = forecast.plan.max_tokens;
        Trainer trainer{model, planned};
        for (int step = 0; step < steps; ++step) {
            std::vector<Example> examples(per_step);
            for (Example& each : examples) each = example(next_length());
            trainer.step(examples);
        }
        return {cpu.memory(), trained_values(model)};
    }

    Outcome run(const Forecast& forecast) const {
        return run(forecast, 3, [this] { return length; });
    }
};

}  // namespace

TEST_CASE("a forecast is the real peak to the byte, whatever the storage, method and budget") {
    using Kind = AnyStorage::Kind;
    const AdapterOptions dora{.rank = 9, .dropout = 0.1, .method = Method::dora};
    const std::vector<PlannedJob> jobs{
        {},
        {.cpu_options = {.threads = 3, .products = cpu::ByteDot::available ? Products::int8 : Products::exact}},
        {.cpu_options = {.products = cpu::HalfDot::available ? Products::bf16 : Products::exact}},
        {.storage = {Kind::int8},
         .adapter = dora,
         .targets = {"embed_tokens", "v_proj", "down_proj", "lm_head"},
         .length = 33},
        {.storage = {Kind::bf16},
         .adapter = dora,
         .options = {.batch = 3, .optimizer = {.moments = MomentType::int8}},
         .per_step = 7},
        {.storage = {Kind::f32}, .adapter = std::nullopt, .length = 150, .per_step = 4},
    };
    for (const PlannedJob& job : jobs) {
        const auto planner = job.planner();
        const Index most = planner.forecast().pool;
        const Index least = planner.forecast(planner.leanest()).pool;
        CHECK_FALSE(planner.fit(least * 9 / 10));
        for (const Index budget : {most, (most + least) / 2, least}) {
            const auto plan = planner.fit(budget);
            REQUIRE(plan);
            const Forecast forecast = planner.forecast(*plan);
            const MemoryUse real = job.run(forecast).memory;
            CHECK(real.peak == forecast.peak);
            CHECK(real.touched <= budget);
            CHECK(forecast.activations > 0);
        }
    }
}

TEST_CASE("a forecast bounds data of unequal lengths, and the plan does not change the update") {
    const PlannedJob job{.adapter = AdapterOptions{.rank = 4, .dropout = 0.2, .method = Method::dora},
                         .options = {.batch = 4, .optimizer = {.epsilon = 1e-3}}};
    const auto planner = job.planner();
    std::vector<std::vector<float>> results;
    for (const MemoryPlan& plan : {MemoryPlan{}, MemoryPlan{140, 2}, planner.leanest()}) {
        const Forecast forecast = planner.forecast(plan);
        const auto outcome =
            job.run(forecast, 12, [&, rng = Rng{}]() mutable { return 2 + rng.below(job.length - 1); });
        CHECK(outcome.memory.peak <= forecast.peak);
        results.push_back(outcome.values);
        CHECK(relative_distance(results.back(), results.front()) < 1e-5);
    }
}

TEST_CASE("the fastest plan that fits splits long batches, and recomputes no more than it must") {
    PlannedJob job;
    job.length = 2000;
    job.per_step = 4;
    const auto planner = job.planner();
    CHECK(planner.fit(planner.forecast().pool) == MemoryPlan{8000, 0});
    CHECK(planner.fit(planner.forecast({4000, 0}).pool) == MemoryPlan{4000, 0});
    CHECK(planner.fit(planner.forecast({2000, 2}).pool) == MemoryPlan{2000, 2});
}

TEST_CASE("a GPU offloads only when recomputing is not enough, and no more than it must") {
    PlannedJob job{.length = 2000, .per_step = 1};
    job.config.layers = 8;
    const auto planner = job.planner(dry_cuda<float>());
    const Forecast recomputed = planner.forecast({2000, 8});
    CHECK(recomputed.host == 0);
    CHECK(planner.fit(recomputed.pool).value().offloaded_blocks == 0);

    const Index input = job.length * job.config.hidden * Index{sizeof(float)};
    const Index budget = recomputed.pool - 2 * input;
    const MemoryPlan plan = planner.fit(budget).value();
    CHECK(plan.recomputed_blocks == 8);
    CHECK(planner.forecast(plan).pool <= budget);
    CHECK(planner.forecast(plan).host >= plan.offloaded_blocks * input);
    CHECK(planner.forecast({2000, 8, plan.offloaded_blocks - 1}).pool > budget);

    // Only the running block's input and the next one's are on the device.
    CHECK(planner.forecast(planner.leanest()).peak == recomputed.peak - 6 * input);
    CHECK(job.planner().leanest().offloaded_blocks == 0);
}

TEST_CASE("a GPU's scratch for a frozen product is what its kind of product needs") {
    static constexpr Index outputs = 2048;
    static constexpr Index inputs = 1024;
    const auto scratch = [](const DryCudaOptions& options, Index rows, Index own_outputs) {
        Dry<bf16> dry{dry_cuda(options)};
        const Dry<bf16>::Part part{.weight = {nullptr, own_outputs, inputs, inputs}, .frozen = true};
        dry.project(Tensor<Dry<bf16>>{dry, {rows, own_outputs}}.write(), Tensor<Dry<bf16>>{dry, {rows, inputs}}.view(),
                    {&part, 1});
        return dry.peak_workspace() - dry.kept_workspace();
    };
    CHECK(scratch({}, 64, outputs) == 2 * outputs * inputs);
    CHECK(scratch({.fp8 = true}, 64, outputs) == (outputs + 64) * (inputs + 4));
    CHECK(scratch({.fp8 = true}, 64, outputs + 8) == 2 * (outputs + 8) * inputs);
    CHECK(scratch({.fp8 = true}, 64, 32000) == Index{2} * 32000 * inputs);
    CHECK(scratch({}, 4, outputs) == 0);
}

TEST_CASE("in FP8, an activation's rounded copy spares its product the scratch, and lasts only until then") {
    static constexpr Index rows = 64;
    static constexpr Index width = 1024;
    static constexpr Index plain_bytes = 2 * rows * width;
    static constexpr Index copy_bytes = rows * (width + 4);
    Dry<bf16> dry{dry_cuda({.fp8 = true})};
    const Linear<NF4, Dry<bf16>> layer{zeros(dry, {width, width})};
    const Tensor<Dry<bf16>> x{dry, {rows, width}};
    const Index before = dry.memory().live;

    Tensor<Dry<bf16>> y = activate(x, Activation::silu);
    CHECK(dry.memory().live - before == plain_bytes + copy_bytes);
    layer(y);
    CHECK(dry.memory().live - before == plain_bytes);
    const Index with_copy = dry.peak_workspace();
    layer(y);
    CHECK(dry.peak_workspace() - with_copy == copy_bytes);

    y = activate(x, Activation::silu);
    y.write();
    CHECK(dry.memory().live - before == plain_bytes);
}

TEST_CASE("a 7B job is counted truly, its activations are linear in length, and LoRA saves a third of the FLOPs") {
    PlannedJob job{.config = {.vocabulary = 32000, .hidden = 4096, .intermediate = 11008, .layers = 32, .heads = 32},
                   .adapter = AdapterOptions{.rank = 4, .dropout = 0.05},
                   .targets = {"q_proj", "k_proj", "v_proj", "o_proj"},
                   .options = {.batch = 10},
                   .length = 2048,
                   .per_step = 10};
    const Forecast lora = job.planner().forecast();
    CHECK(lora.parameters.frozen == 6'738'415'616);
    CHECK(lora.parameters.trainable == 32 * 4 * 2 * 4 * 4096);
    CHECK(lora.optimizer == doctest::Approx(3 * lora.adapters).epsilon(0.01));

    job.length *= 10;
    CHECK(job.planner().forecast().activations == doctest::Approx(10 * lora.activations).epsilon(0.01));
    job.length /= 10;
    job.adapter.reset();
    CHECK(lora.flops / job.planner().forecast().flops < 0.7);
}

}  // namespace graft::test
