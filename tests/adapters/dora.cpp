#include <cmath>
#include <vector>

#include <doctest/doctest.h>

#include "adapters/fixtures.hpp"

namespace graft::test {

TEST_CASE("DoRA's norm is a constant under differentiation, and dropout touches the low-rank branch only") {
    Cpu<> cpu;
    Rng rng{1};
    const Tensor<> x = randn(cpu, {7, 23}, rng);
    const Tensor<> target = randn(cpu, {7, 19}, rng);
    const Linear<NF4> base{randn(cpu, {19, 23}, rng), randn(cpu, {19}, rng)};
    const Adapted<Linear<NF4>, DoRA<4>> layer{base, {.alpha = 6, .dropout = 0.3}, rng};
    nudge_all(layer, rng);

    const LowRank<Cpu<>>& term = layer.adapter().low_rank();
    const Tensor<> w = base.weight.decode();
    const Numbers a = numbers(term.a);
    const Tensor<> transposed_a = tabulate(cpu, {23, 4}, [&](Index i) { return a[i % 4 * 23 + i / 4]; });
    const Tensor<> adapted = w + linear(term.b, transposed_a, 1.5);
    const Tensor<> inverse_norms = tabulate(cpu, {19}, [&](Index row) {
        const Tensor<> values = slice(adapted, Axis::rows, row, 1);
        return 1 / std::sqrt(sum(values * values).item());
    });
    const auto by_hand = [&] {
        const Tensor<> raw = linear(x, w) + linear(linear(dropout(x, term.dropout), term.a), term.b, 1.5);
        return finish<Cpu<>>({raw, layer.adapter().magnitude() * inverse_norms, base.bias});
    };
    CHECK(relative_error(layer(x), by_hand()) < 1e-6);
    CHECK(relative_error(gradients_of(layer, [&] { return mse(layer(x), target); }),
                         gradients_of(layer, [&] { return mse(by_hand(), target); })) < 1e-6);
}

TEST_CASE("zero and tiny rows give finite outputs, gradients and merges") {
    Cpu<> cpu;
    Rng rng{2};
    const Tensor<> x = randn(cpu, {5, 64}, rng);
    const double sizes[]{0, 1e-42, 1e-25, 1e-19, 1e-15, 1e-9, 1};
    for (const AnyStorage storage : every_storage) {
        const Tensor<> w = tabulate(cpu, {7, 64}, [&](Index i) { return sizes[i / 64] * rng.normal(); });
        AnyLinear layer{Linear{w, {}, storage}, {.rank = 2, .method = Method::dora}, rng};
        CHECK(numbers(layer(x)) == numbers(layer.base()(x)));
        AdamW optimizer{parameters(layer), {.lr = 1e-2}};
        for (int step = 0; step < 5; ++step) {
            sum(layer(x)).backward();
            optimizer.step();
        }
        CHECK(optimizer.state().skipped == 0);
        CHECK(all_finite(numbers(layer.merged_weight())));
        layer.merge();
        layer.unmerge();
        CHECK(all_finite(numbers(layer(x))));
    }
}

TEST_CASE("an update that cancels a row leaves DoRA finite") {
    Cpu<> cpu;
    Rng rng{3};
    const Tensor<> row = randn(cpu, {1, 100}, rng);
    const Tensor<> b = randn(cpu, {40, 1}, rng);
    const AnyLinear layer{
        Linear<AnyStorage>{linear(b, reshape(row, {100, 1}))}, {.rank = 1, .alpha = -1, .method = Method::dora}, rng};
    layer.adapter().low_rank().a.assign(row.to_vector());
    layer.adapter().low_rank().b.assign(b.to_vector());
    CHECK(all_finite(numbers(layer.merged_weight())));
    CHECK(all_finite(gradients_of(layer, [&] { return sum(layer(row)); })));
}

TEST_CASE("cached norms do not outlive the values that they came from") {
    Cpu<> cpu;
    Rng rng{4};
    const AdapterOptions options{.rank = 3, .method = Method::dora};
    const Tensor<> x = randn(cpu, {5, 16}, rng);
    AnyLinear layer{Linear<AnyStorage>{randn(cpu, {16, 16}, rng)}, options, rng};
    nudge_all(layer, rng);
    const Tensor<> warm = layer(x);

    SUBCASE("a step") {
        sum(warm).backward();
        SGD{parameters(layer)}.step();
    }
    SUBCASE("a write to A") { nudge(layer.adapter().low_rank().a, rng); }
    SUBCASE("a write to one row of B") { nudge(layer.adapter().low_rank().b.detached_slice(Axis::rows, 2, 1), rng); }
    SUBCASE("an adapter from another layer") {
        AnyLinear other{Linear<AnyStorage>{randn(cpu, {16, 16}, rng)}, options, rng};
        layer.exchange(other.exchange({}));
    }

    const AnyLinear cold{layer.base(), options, rng};
    for (int i = 0; i < 3; ++i) parameters(cold)[i].assign(parameters(layer)[i].to_vector());
    CHECK(numbers(layer(x)) == numbers(cold(x)));
    CHECK(numbers(layer(x)) != numbers(warm));
}

TEST_CASE("DoRA's extra memory has no outputs x inputs term, and is flat across steps") {
    constexpr Index side = 1024, rank = 4, rows = 8;
    const auto peak_of = [&](Method method) {
        Cpu<> cpu{{.threads = 2}};
        Rng rng{5};
        AnyLinear layer{Linear{uniform(cpu, {side, side}, rng), {}, every_storage[2]}};
        const Tensor<> x = randn(cpu, {rows, side}, rng);
        cpu.reset_peak();
        layer.attach({.rank = rank, .dropout = 0.1, .method = method}, rng);
        AdamW optimizer{parameters(layer)};
        const auto train = [&] {
            for (int step = 0; step < 3; ++step) {
                mse(layer(x), x).backward();
                optimizer.step();
            }
            return cpu.memory();
        };
        const MemoryUse warm = train();
        const MemoryUse later = train();
        CHECK(later.live == warm.live);
        CHECK(later.peak == warm.peak);
        CHECK(later.requests == warm.requests);
        return later.peak;
    };
    CHECK(peak_of(Method::dora) - peak_of(Method::lora) < 4 * (rank + rows) * side * Index{sizeof(float)});
}

}  // namespace graft::test
