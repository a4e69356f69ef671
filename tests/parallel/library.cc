// Runs as 1, 2 and 3 MPI processes. Each also does the whole work alone, and compares.
#define DOCTEST_CONFIG_IMPLEMENT
#include <limits>
#include <numeric>

#include <graft/train/memory_plan.hpp>
#include <graft/train/mpi.hpp>

#include "models/tiny.hpp"
#include "support/errors.hpp"

namespace graft::test {
namespace {

Mpi* world = nullptr;

// With a large epsilon the update follows the gradient's size, where AdamW would hide a wrong weighting.
constexpr TrainerOptions small_buckets{.batch = 2, .optimizer = {.lr = 0.1, .epsilon = 1}, .bucket_bytes = 1000};

/// Seven examples; then two, of which the longer has no target; then one.
std::vector<std::vector<Example>> uneven_steps() {
    std::vector<Example> seven = tiny_examples();
    for (Example example : tiny_examples()) {
        std::ranges::reverse(example.input_ids);
        if (seven.size() < 7) seven.push_back(std::move(example));
    }
    const Example longest = std::ranges::max(seven, {}, [](const Example& each) { return each.input_ids.size(); });
    Example untrained = longest;
    untrained.input_ids.push_back(1);
    untrained.labels.assign(untrained.input_ids.size(), ignored_label);
    return {seven, {untrained, longest}, {longest}, seven};
}

std::vector<float> change_since(std::vector<float> before, const AnyDecoder& model) {
    std::ranges::transform(trained_values(model), before, before.begin(), std::minus{});
    return before;
}

bool same_in_all(const std::vector<float>& values) {
    const std::string own{reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
    return text_from(world, 0, own) == own;
}

/// Sums as usual, and counts the buckets that leave during a backward pass.
class CountingReducer final : public Reducer<float> {
public:
    CountingReducer(Cpu<>& cpu, double& early_share) : cpu_(cpu), staged_(cpu, *world), early_share_(early_share) {}

    void start(View<float> row) override {
        ++(cpu_.tape().running ? early_ : late_);
        staged_.start(row);
    }
    void poll() override { staged_.poll(); }
    void finish() override {
        staged_.finish();
        early_share_ = early_ / (early_ + late_);
    }

private:
    Cpu<>& cpu_;
    StagedReducer<Cpu<>> staged_;
    double& early_share_;
    double early_ = 0;
    double late_ = 0;
};

}  // namespace

TEST_CASE("processes together make the update that one makes alone") {
    bool staged = false;
    Index recomputed = 0;
    bool in_full = false;
    SUBCASE("in place") {}
    SUBCASE("through copies, as for GPUs") { staged = true; }
    SUBCASE("with recomputed blocks") { recomputed = 100; }
    SUBCASE("with recomputed blocks, and every weight trained") { recomputed = 100, in_full = true; }

    Cpu<> cpu{{.threads = 1}};
    const auto make_model = [&] {
        AnyDecoder model = in_full ? TinyCase{"llama"}.load(cpu) : dropping_llama(cpu);
        if (in_full) unfreeze(model);
        recompute_blocks(model, recomputed);
        return model;
    };
    // Dropout follows the backend's count of steps, so the two runs take turns.
    const AnyDecoder alone = make_model();
    const std::vector<float> start = trained_values(alone);
    Trainer reference{alone, small_buckets};
    std::vector<StepReport> expected;
    for (const auto& step : uneven_steps()) expected.push_back(reference.step(step));

    const AnyDecoder together = make_model();
    Trainer trainer{together, small_buckets, *world,
                    staged ? std::make_unique<StagedReducer<Cpu<>>>(cpu, *world) : nullptr};
    auto next = expected.begin();
    for (const auto& step : uneven_steps()) {
        const StepReport report = trainer.step(step);
        CHECK(report.loss == doctest::Approx(next->loss));
        CHECK(report.gradient_norm == doctest::Approx(next->gradient_norm).epsilon(1e-4));
        CHECK(report.targets == next++->targets);
    }
    CHECK(relative_distance(change_since(start, together), change_since(start, alone)) < 1e-4);
    CHECK(trainer.step(tiny_examples()).tokens == 73);
    CHECK(same_in_all(trained_values(together)));
    CHECK(evaluate(together, tiny_examples(), 2, any_number_of_tokens, world).loss ==
          doctest::Approx(evaluate(together, tiny_examples()).loss));
}

TEST_CASE("most buckets leave during the backward pass") {
    for (const Index recomputed : {0, 100}) {
        Cpu<> cpu{{.threads = 1}};
        AnyDecoder model = TinyCase{"llama", "dora"}.load(cpu);
        recompute_blocks(model, recomputed);
        double early_share = 0;
        Trainer trainer{model, small_buckets, *world, std::make_unique<CountingReducer>(cpu, early_share)};
        trainer.step(uneven_steps().front());
        CHECK(early_share > (recomputed == 0 ? 0.6 : 0.4));
    }
}

TEST_CASE("all processes start from the state of the first") {
    Cpu<> cpu{{.threads = 1}};
    const AnyDecoder model = dropping_llama(cpu);
    const std::vector<float> start = trained_values(model);
    Rng rng{static_cast<std::uint64_t>(world->rank())};
    if (world->rank() > 0) disturb(model, rng);
    Trainer trainer{model, small_buckets, *world};
    CHECK(trained_values(model) == start);

    // As if only the first had restored a checkpoint.
    if (world->rank() == 0) {
        model.loss(Batch{tiny_examples()}).backward();
        trainer.optimizer().step();
    }
    trainer.follow_first_process();
    trainer.step(tiny_examples());
    CHECK(trainer.optimizer().state().steps == 2);
    CHECK(same_in_all(trained_values(model)));

    if (world->size() == 1) return;
    const AnyDecoder other = TinyCase{"llama", world->rank() == 0 ? "lora" : "dora"}.load(cpu);
    CHECK_FAILS(Trainer(other, small_buckets, *world), "same shapes");
    CHECK_FAILS(Trainer(model, {.bucket_bytes = 64 << world->rank()}, *world), "bucket_bytes");
}

TEST_CASE("a gradient that is not finite in one process is skipped by all") {
    Cpu<> cpu{{.threads = 1}};
    const AnyDecoder model = dropping_llama(cpu);
    Trainer trainer{model, small_buckets, *world};
    const std::vector<float> start = trained_values(model);
    const Tensor<>& norm = model.backbone.norm.weight;
    const std::vector<float> sound = norm.to_vector();
    if (world->rank() == world->size() - 1)
        norm.assign(std::vector(sound.size(), std::numeric_limits<float>::infinity()));
    CHECK(trainer.step(uneven_steps().front()).skipped);
    CHECK(trained_values(model) == start);
    norm.assign(sound);
    CHECK_FALSE(trainer.step(uneven_steps().front()).skipped);
}

TEST_CASE("processes that differ in their examples, or have failed, do not go on") {
    Cpu<> cpu{{.threads = 1}};
    const AnyDecoder model = dropping_llama(cpu);
    Trainer trainer{model, small_buckets, *world};
    Example example{{1, 2, 3}, {1, 2, 3}};
    if (world->size() > 1) {
        const Example longer{{1, 2, 3, 4}, {1, 2, 3, 4}};
        CHECK_FAILS(trainer.step(std::vector(world->size(), world->rank() == 0 ? example : longer)),
                    "different examples");
    }
    example.input_ids[0] = 1000;
    CHECK_FAILS(trainer.step(std::vector(world->size(), example)), "1000");
    CHECK_FAILS(trainer.step(tiny_examples()), "out of step");
}

TEST_CASE("a gradient for a parameter that has been sent is an error") {
    Cpu<> cpu{{.threads = 1}};
    const Tensor<> first = parameter(tensor(cpu, {1, 2}));
    const Tensor<> second = parameter(tensor(cpu, {3, 4}));
    const AdamW optimizer{std::vector{first, second}};
    GradientExchange exchange{optimizer, host_reducer(cpu, *world), 4};
    exchange.begin_last_batch();
    Tensor<> hidden = first.detach();
    record(hidden, [&](const Tensor<>& gradient) { Gradient{second}.add(gradient); });
    CHECK_FAILS(sum(hidden * second).backward(&exchange), "had been sent");
    exchange.finish();
}

TEST_CASE("shares hold each example once, and differ by at most the longest") {
    Rng rng{3};
    for (int trial = 0; trial < 50; ++trial) {
        const int processes = 1 + static_cast<int>(rng.below(5));
        std::vector<Example> examples(rng.below(20));
        for (Example& example : examples) example.input_ids.resize(1 + rng.below(40));
        std::vector<int> times(examples.size());
        std::vector<Index> tokens(processes);
        for (int rank = 0; rank < processes; ++rank) {
            Share share{rank, processes};
            for (const Index place : share.of(examples))
                ++times[place], tokens[rank] += std::ssize(examples[place].input_ids);
        }
        CHECK(times == std::vector(examples.size(), 1));
        CHECK(std::ranges::max(tokens) - std::ranges::min(tokens) <= 40);
    }
}

TEST_CASE("the forecast hides all but the last bucket, unless the link is too slow") {
    constexpr Index bytes = 10 * default_bucket_bytes;
    CHECK(forecast_exchange(bytes, 1, 1e9, 1).efficiency == 1);
    CHECK(forecast_exchange(bytes, 4, 1e9, 1).bytes_sent == 1.5 * bytes);
    CHECK(forecast_exchange(bytes, 2, 10.0 * bytes, 1).efficiency == doctest::Approx(1 / 1.01));
    CHECK(forecast_exchange(bytes, 2, bytes, 1).efficiency == doctest::Approx(1 / 1.5));
}

}  // namespace graft::test

int main(int argc, char** argv) {
    graft::Mpi mpi;
    graft::test::world = &mpi;
    return doctest::Context{argc, argv}.run();
}
