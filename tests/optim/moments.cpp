#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"
#include "support/errors.hpp"

namespace graft::test {
namespace {

/// Where parameters that start at zero end up, under gradients that are the same for each type of moment.
template <std::invocable<Rng&, int, Index> GradientOf>
Numbers travelled(MomentType type, const std::vector<Index>& sizes, int steps, GradientOf gradient_of) {
    Cpu<> cpu;
    Rng rng{3};
    std::vector<Tensor<>> tensors;
    tensors.reserve(sizes.size());
    for (const Index size : sizes) tensors.push_back(parameter(zeros(cpu, {size})));
    AdamW optimizer{tensors, {.lr = 1e-2, .moments = type}};
    for (int step = 0; step < steps; ++step) {
        for (const Tensor<>& each : tensors) {
            each.grad().assign(
                tabulate(cpu, each.shape(), [&](Index i) { return gradient_of(rng, step, i); }).to_vector());
        }
        optimizer.step();
    }
    return numbers(concat<Cpu<>, float>(tensors));
}

}  // namespace

TEST_CASE("eight-bit moments follow full ones across windows and odd sizes") {
    const std::vector<Index> sizes{1, 300, (Index{1} << 20) + 77, 5};
    const auto gradient = [](Rng& rng, int, Index i) { return rng.uniform(-0.5, 1.5) * (1 + i % 30); };
    const double error = relative_error(travelled(MomentType::int8, sizes, 5, gradient),
                                        travelled(MomentType::full, sizes, 5, gradient));
    CHECK(error > 0);
    CHECK(error < 0.03);
}

TEST_CASE("an eight-bit second moment keeps decaying when it moves by less than a code") {
    // Half of the gradients fall tenfold. Their steps recover only if their second moments follow.
    const auto gradient = [](Rng& rng, int step, Index i) {
        return rng.uniform(0.5, 1.5) * (step > 300 && i % 2 == 0 ? 0.1 : 1);
    };
    CHECK(relative_error(travelled(MomentType::int8, {512}, 4000, gradient),
                         travelled(MomentType::full, {512}, 4000, gradient)) < 0.15);
}

TEST_CASE("eight-bit moments take a quarter of the memory, and a broken step leaves them alone") {
    Cpu<> cpu;
    Rng rng{1};
    const Tensor<> values = parameter(randn(cpu, {64, 1024}, rng));
    AdamW optimizer{std::vector{values}, {.moments = MomentType::int8}};
    CHECK(optimizer.moments().size() < 2.05 * values.size());
    sum(values * values).backward();
    optimizer.step();
    const auto before = optimizer.moments().to_vector();
    (not_a_number * sum(values)).backward();
    optimizer.step();
    CHECK(optimizer.state().skipped == 1);
    CHECK(optimizer.moments().to_vector() == before);
}

TEST_CASE("a restored optimizer takes the steps that the original would") {
    for (const MomentType type : {MomentType::full, MomentType::int8}) {
        Cpu<> first;
        Cpu<> second;
        Rng rng{1};
        const AdamWOptions options{.lr = 0.1, .schedule = {Schedule::Decay::cosine, 2, 9}, .moments = type};
        const auto run = [](const Tensor<>& values, AdamW<>& optimizer) {
            for (int step = 0; step < 3; ++step) {
                sum(dropout(values * values, {0.5, 7})).backward();
                optimizer.step();
            }
        };
        const Tensor<> original = parameter(randn(first, {9, 31}, rng));
        AdamW running{std::vector{original}, options};
        run(original, running);

        const Tensor<> copy = parameter(to(second, original));
        AdamW restored{std::vector{copy}, options};
        restored.moments().assign(running.moments().to_vector());
        restored.restore(running.state());
        run(original, running);
        run(copy, restored);
        CHECK(copy.to_vector() == original.to_vector());
    }
}

}  // namespace graft::test
