#include <cmath>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "adapters/fixtures.hpp"
#include "support/errors.hpp"

namespace graft::test {
namespace {

void for_each_adapter(auto check) {
    for (const AnyStorage storage : every_storage) {
        for (const Method method : {Method::lora, Method::dora}) {
            for (const bool rslora : {false, true}) {
                for (const Index outputs : {23, 41}) {  // square, and not
                    INFO("storage ", storage.kind, ", method ", method, ", rslora ", rslora, ", outputs ", outputs);
                    check(storage, AdapterOptions{.rank = 3, .alpha = 5, .rslora = rslora, .method = method}, outputs);
                }
            }
        }
    }
}

/// diag(m / ‖W + sBA‖) · (W + sBA), in f64 from the parameters and the options alone, laid out as the base's weight.
template <AdaptedLayer L>
Tensor<> defined_weight(const L& layer, const AdapterOptions& options) {
    const Weight<Cpu<>>& base = layer.base().weight;
    const std::vector<Tensor<>> trained = parameters(layer);
    const Numbers a = numbers(trained[0]), b = numbers(trained[1]), m = numbers(trained.back());
    const Index rank = *options.rank, inputs = base.inputs(), outputs = base.outputs();
    const double scale = *options.alpha / (options.rslora ? std::sqrt(rank) : rank);
    Numbers w = numbers(base.decode());
    for (Index i = 0; i < outputs; ++i) {
        const auto at = [&](Index j) -> double& {
            return w[base.layout() == Layout::linear ? i * inputs + j : j * outputs + i];
        };
        double norm = 0;
        for (Index j = 0; j < inputs; ++j) {
            for (Index k = 0; k < rank; ++k) at(j) += scale * b[i * rank + k] * a[k * inputs + j];
            norm = std::hypot(norm, at(j));
        }
        for (Index j = 0; options.method == Method::dora && j < inputs; ++j) at(j) *= m[i] / norm;
    }
    return tabulate(base.backend(), base.shape(), [&](Index i) { return w[i]; });
}

/// `plain(w)` is what a layer without an adapter gives for x.
template <AdaptedLayer L>
void check_routes(L& layer, const AdapterOptions& options, const auto& x, Rng& rng, auto plain) {
    const Tensor<> original = layer.base().weight.decode();
    const Tensor<> before = layer(x);
    layer.attach(options, rng);
    CHECK(numbers(layer(x)) == numbers(before));

    nudge_all(layer, rng);
    const Tensor<> weight = defined_weight(layer, options);
    const Tensor<> expected = plain(weight);
    REQUIRE(relative_error(before, expected) > 0.05);
    CHECK(relative_error(layer(x), expected) < 1e-6);
    CHECK(relative_error(layer.merged_weight(), weight) < 1e-6);

    for (int twice = 0; twice < 2; ++twice) layer.merge();
    CHECK(relative_error(layer(x), expected) < 1e-6);
    CHECK(relative_error(layer.merged_weight(), weight) < 1e-6);

    for (int twice = 0; twice < 2; ++twice) layer.unmerge();
    CHECK(relative_error(layer.base().weight.decode(), original) < 1e-6);
    CHECK(relative_error(layer(x), expected) < 1e-6);
}

}  // namespace

TEST_CASE("a fresh adapter changes nothing, and a moved one is as defined, live, merged and unmerged") {
    Cpu<> cpu;
    Rng rng{1};
    for_each_adapter([&](AnyStorage storage, const AdapterOptions& options, Index outputs) {
        const Tensor<> x = randn(cpu, {7, 23}, rng);
        const Tensor<> bias = randn(cpu, {outputs}, rng);
        AnyLinear layer{Linear{randn(cpu, {outputs, 23}, rng), bias, storage}};
        check_routes(layer, options, x, rng, [&](const Tensor<>& w) { return Linear<>{w, bias}(x); });

        const std::vector<Token> ids{22, 0, 5, 5};
        AnyEmbedding table{Embedding{randn(cpu, {23, outputs}, rng), storage}};
        check_routes(table, options, ids, rng, [&](const Tensor<>& w) { return Embedding<>{w}(ids); });
    });
}

TEST_CASE("fixed, run-time and erased policies are one adapter") {
    Cpu<> cpu;
    Rng rng{2};
    const Tensor<> x = randn(cpu, {5, 23}, rng);
    const Linear<NF4> base{randn(cpu, {9, 23}, rng)};
    const auto output = [&]<class Policy>(Policy, const AdapterOptions& options) {
        Rng own{3};
        const Adapted<Linear<NF4>, Policy> layer{base, options, own};
        nudge_all(layer, own);
        return numbers(layer(x));
    };
    CHECK(output(LoRA<4>{}, {}) == output(AnyAdapter{}, {.rank = 4, .alpha = 8}));
    CHECK(output(DoRA<4>{}, {}) == output(AnyAdapter{}, {.rank = 4, .method = Method::dora}));
    CHECK(output(DoRA<4>{}, {}) == output(DoRA<dynamic_rank>{}, {.rank = 4}));
    CHECK_FAILS(output(LoRA<4>{}, {.rank = 8}), "dynamic_rank");
    CHECK_FAILS(output(LoRA<4>{}, {.method = Method::dora}), "AnyAdapter");
    CHECK_FAILS(output(AnyAdapter{}, {.rank = 0}), "rank");
    CHECK_FAILS(output(AnyAdapter{}, {.alpha = infinity}), "alpha");
    CHECK_FAILS(output(AnyAdapter{}, {.dropout = 1}), "dropout");
}

TEST_CASE("a merge leaves a weight that it shares alone, and copies none that it owns") {
    Cpu<> cpu;
    Rng rng{3};
    const AdapterOptions options{.rank = 2};
    const Embedding<AnyStorage> table{randn(cpu, {300, 200}, rng)};
    const Numbers before = numbers(table.weight.decode());
    AnyLinear tied{Linear<AnyStorage>{table.weight}, options, rng};
    nudge_all(tied, rng);
    tied.merge();
    CHECK(numbers(table.weight.decode()) == before);

    AnyLinear alone{Linear<AnyStorage>{randn(cpu, {300, 200}, rng)}, options, rng};
    cpu.reset_peak();
    alone.merge();
    CHECK(cpu.memory().peak - cpu.memory().live < alone.base().weight.bytes() / 10);
    CHECK(alone.base().weight.editable());
}

TEST_CASE("a merge keeps an update that is far below a 4-bit weight's rounding") {
    Cpu<> cpu;
    Rng rng{4};
    AnyLinear layer{Linear{randn(cpu, {64, 64}, rng), {}, every_storage[2]}, {.rank = 2, .alpha = 0.1}, rng};
    const Tensor<> x = randn(cpu, {8, 64}, rng);
    const Tensor<> before = layer(x);
    nudge_all(layer, rng);
    const Tensor<> live = layer(x);
    layer.merge();
    CHECK(relative_error(before, live) < 0.01);
    CHECK(relative_error(layer(x), live) < relative_error(before, live) / 1000);
}

TEST_CASE("an adapter cannot change unseen while it is merged") {
    Cpu<> cpu;
    Rng rng{5};
    AnyLinear layer{Linear<AnyStorage>{randn(cpu, {4, 4}, rng)}, {.rank = 2}, rng};
    layer.merge();
    CHECK_FAILS(layer.attach({}, rng), "unmerge");
    nudge_all(layer, rng);
    CHECK_FAILS(layer(randn(cpu, {1, 4}, rng)), "changed while merged");
    CHECK_FAILS(layer.unmerge(), "changed while merged");
}

}  // namespace graft::test
