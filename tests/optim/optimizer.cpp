#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"
#include "support/errors.hpp"

namespace graft::test {
namespace {

struct Scalar {
    double value, first = 0, second = 0;
};

/// Eight steps on random gradients, beside formula(scalar, gradient, lr, decays, step) applied to each value in f64.
/// The optimizer must have a learning rate of 0.1, a warm-up of 2 steps, and a linear decay to step 10.
void check_steps(auto make_optimizer, double clip, auto formula) {
    Cpu<> cpu{{.threads = 3}};
    Rng rng{1};
    const std::vector tensors{parameter(randn(cpu, {1}, rng)), parameter(randn(cpu, {7, 8195}, rng)),
                              parameter(randn(cpu, {67}, rng), {.weight_decay = false})};
    auto optimizer = make_optimizer(tensors, Schedule{Schedule::Decay::linear, 2, 10});
    std::vector<std::vector<Scalar>> scalars(3);
    for (int i = 0; i < 3; ++i) {
        for (const double value : numbers(tensors[i])) scalars[i].push_back({value});
    }

    for (int step = 1; step <= 8; ++step) {
        std::vector<Numbers> gradients;
        double norm = 0;
        for (const Tensor<>& tensor : tensors) {
            const Tensor<> gradient = randn(cpu, tensor.shape(), rng, step % 2 == 0 ? 1 : 1e-3);  // clipped, and not
            sum(tensor * gradient).backward();
            for (const double value : gradients.emplace_back(numbers(gradient))) norm = std::hypot(norm, value);
        }
        optimizer.step();
        const double lr = 0.1 * (step <= 2 ? (step - 1) / 2.0 : (11 - step) / 8.0);
        CHECK(optimizer.state().lr == doctest::Approx(lr));
        CHECK(optimizer.state().gradient_norm == doctest::Approx(norm));
        const double shrink = clip > 0 ? std::min(1.0, clip / (norm + 1e-6)) : 1;
        for (int i = 0; i < 3; ++i) {
            Numbers expected;
            for (Scalar& scalar : scalars[i]) {
                formula(scalar, shrink * gradients[i][expected.size()], lr, i < 2, step);
                expected.push_back(scalar.value);
            }
            CHECK(relative_error(numbers(tensors[i]), expected) < 2e-6);
        }
    }
}

}  // namespace

TEST_CASE("AdamW and SGD follow their formulas, with a schedule, clipping and weight decay") {
    for (const double clip : {0.0, 2.0}) {
        check_steps(
            [&](const auto& tensors, Schedule schedule) {
                return AdamW{tensors, {0.1, 0.8, 0.95, 1e-4, 0.3, clip, schedule}};
            },
            clip,
            [](Scalar& x, double gradient, double lr, bool decays, int step) {
                x.first = 0.8 * x.first + 0.2 * gradient;
                x.second = 0.95 * x.second + 0.05 * gradient * gradient;
                const double deviation = std::sqrt(x.second / (1 - std::pow(0.95, step)));
                x.value -=
                    lr * ((decays ? 0.3 * x.value : 0) + x.first / (1 - std::pow(0.8, step)) / (deviation + 1e-4));
            });
        check_steps(
            [&](const auto& tensors, Schedule schedule) {
                return SGD{tensors, {0.1, 0.7, 0.3, clip, schedule}};
            },
            clip,
            [](Scalar& x, double gradient, double lr, bool decays, int) {
                x.first = 0.7 * x.first + gradient + (decays ? 0.3 * x.value : 0);
                x.value -= lr * x.first;
            });
    }
}

TEST_CASE("schedules are those of transformers") {
    const Schedule cosine{Schedule::Decay::cosine, 4, 12};
    CHECK(cosine.factor(0) == 0);
    CHECK(cosine.factor(3) == 0.75);
    CHECK(cosine.factor(4) == 1);
    CHECK(cosine.factor(6) == doctest::Approx(0.5 + std::numbers::sqrt2 / 4));
    CHECK(cosine.factor(12) == 0);
    CHECK(cosine.factor(20) == 0);
    CHECK(Schedule{Schedule::Decay::linear, 3, 3}.factor(3) == 0);
    CHECK(Schedule{.warmup = 2}.factor(1) == 0.5);
    CHECK(Schedule{.warmup = 2}.factor(1000) == 1);
}

TEST_CASE("a gradient that is not finite is reported, and leaves no trace") {
    Cpu<> cpu;
    const Tensor<> w = parameter(tensor(cpu, {1, 2}));
    const Tensor<> twin = parameter(w);
    AdamW optimizer{std::vector{w}, {.lr = 0.1, .weight_decay = 0.1, .clip = 1}};
    AdamW undisturbed{std::vector{twin}, {.lr = 0.1, .weight_decay = 0.1, .clip = 1}};
    const auto step = [&](AdamW<>& which, const Tensor<>& values, double gradient) {
        sum(values * tensor(cpu, {0.5, gradient})).backward();
        which.step();
    };
    for (const double gradient : {3.0, -0.25}) {
        for (const double bad : {not_a_number, infinity, -infinity}) step(optimizer, w, bad);
        CHECK(optimizer.state().skipped_in_a_row == 3);
        step(optimizer, w, gradient);
        step(undisturbed, twin, gradient);
        CHECK(numbers(w) == numbers(twin));
        CHECK(optimizer.moments().to_vector() == undisturbed.moments().to_vector());
    }
    CHECK(optimizer.state().skipped == 6);
    CHECK(optimizer.state().skipped_in_a_row == 0);
}

TEST_CASE("an optimizer refuses what would train wrongly") {
    Cpu<> cpu;
    const Tensor<> w = parameter(tensor(cpu, {1, 2}));
    CHECK_FAILS(AdamW<>({}), "at least one parameter");
    CHECK_FAILS(AdamW<>({w, w}), "twice");
    CHECK_FAILS(AdamW<>({w.detach()}), "parameter()");
    CHECK_FAILS(AdamW<>({w}, {.lr = not_a_number}), "learning rate");
    CHECK_FAILS(AdamW<>({w}, {.beta2 = 1}), "beta");
    CHECK_FAILS(AdamW<>({w}, {.weight_decay = infinity}), "weight decay");
    CHECK_FAILS(SGD<>({w}, {.momentum = infinity}), "momentum");
    CHECK_FAILS(SGD<>({w}, {.clip = -1}), "clipping");
    CHECK_FAILS(SGD<>({w}, {.schedule = {Schedule::Decay::cosine}}), "number of steps");

    SGD<> older{{w}};
    sum(w).backward();
    SGD<> newer{{w}, {.lr = 1}};
    CHECK_FAILS(older.step(), "taken over");
    newer.step();
    CHECK(numbers(w) == Numbers{0, 1});
}

}  // namespace graft::test
