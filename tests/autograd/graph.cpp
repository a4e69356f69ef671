#include <cmath>
#include <vector>

#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"
#include "support/errors.hpp"

namespace graft::test {
namespace {

/// A user's own op, x³, whose gradient is right when `slope` is 3.
template <Backend B>
Tensor<B> cube(const Tensor<B>& x, double slope = 3) {
    Tensor<B> y = map([](auto value) { return value * value * value; }, x);
    if (tracked(x)) {
        record(y,
               [dx = Gradient{x}, x = save(x), slope](const Tensor<B>& dy) { dx.add(slope * dy * x.get() * x.get()); });
    }
    return y;
}

/// x, with a hook that runs when the backward pass reaches it.
Tensor<> hooked(const Tensor<>& x, std::invocable auto hook) {
    Tensor<> y = x.detach();
    record(y, [dx = Gradient{x}, hook](const Tensor<>& dy) {
        hook();
        dx.add(dy);
    });
    return y;
}

}  // namespace

TEST_CASE("gradcheck passes a user's op, and fails one whose gradient is wrong") {
    Cpu<double> cpu;
    Rng rng{1};
    const std::vector parameters{parameter(randn(cpu, {3, 5}, rng))};
    const Numbers before = numbers(parameters[0]);
    CHECK(gradcheck([&] { return cube(parameters[0]); }, parameters) < 1e-8);
    CHECK(gradcheck([&] { return cube(parameters[0], 3.03); }, parameters) > 9e-3);
    CHECK(std::isnan(gradcheck([&] { return cube(parameters[0], not_a_number); }, parameters)));
    CHECK(std::isnan(gradcheck([&] { return 0.0 * cube(parameters[0], not_a_number); }, parameters)));
    CHECK_FAILS(gradcheck([&] { return cube(parameters[0]); }, parameters, {.probes = 0}), "probe");
    CHECK(numbers(parameters[0]) == before);
}

TEST_CASE("gradients add up over uses and over passes, and spare the caller's own") {
    Cpu<> cpu;
    const Tensor<> w = parameter(tensor(cpu, {1, 2}));
    const Tensor<> start = tensor(cpu, {1, 10});
    for (const double passes : {1, 2}) {
        const Tensor<> a = 2.0 * w;
        const Tensor<> b = 3.0 * w;
        const Tensor<> late = a * b;
        finish<Cpu<>>({(a + b) + late, tensor(cpu, {2, 2})}).backward(start);
        CHECK(numbers(w.grad()) == Numbers{34 * passes, 580 * passes});
    }
    CHECK(numbers(start) == Numbers{1, 10});
}

TEST_CASE("a graph is freed when it is dropped, and as it runs") {
    Cpu<> cpu;
    const Tensor<> w = parameter(full(cpu, {64, 64}, 0.5));
    const Index tensor_bytes = w.size() * Index{sizeof(float)};
    sum(w).backward();
    const Index live = cpu.memory().live;
    const Index objects = cpu.heap().live_objects();
    Index live_at_end = 0;
    const auto loss = [&] {
        Tensor<> x = hooked(w, [&] { live_at_end = cpu.memory().live; });
        for (int i = 0; i < 20; ++i) x = x * x;
        return sum(x);
    };

    Tensor<> result = loss();
    CHECK(cpu.memory().live - live >= 19 * tensor_bytes);
    result = {};
    CHECK(cpu.memory().live == live);
    CHECK(cpu.heap().live_objects() == objects);

    result = loss();
    result.backward();
    CHECK(live_at_end - live < 2 * tensor_bytes);
    CHECK(cpu.memory().live - live <= Pool::alignment);
}

TEST_CASE("a chain of 100,000 ops runs, or is dropped, without a deep stack") {
    Cpu<> cpu;
    const Tensor<> w = parameter(tensor(cpu, {1}));
    const auto chain = [&] {
        Tensor<> x = w;
        for (int i = 0; i < 100'000; ++i) x = x + w;
        return x;
    };
    chain().backward();
    CHECK(w.grad().item() == 100'001);
    const Index objects = cpu.heap().live_objects();
    chain();
    CHECK(cpu.heap().live_objects() == objects);
}

TEST_CASE("a pass that cannot be right is refused, and the backend is fit for the next") {
    Cpu<> cpu;
    const Tensor<> w = parameter(tensor(cpu, {1, 2}));
    const Tensor<> data = tensor(cpu, {3, 4});
    SGD optimizer{std::vector{w}, {.lr = 0}};
    const Index live = cpu.memory().live;

    SUBCASE("changed data") {
        const Tensor<> loss = sum(w * data + 2.0 * w);
        data.assign(std::vector{3.F, 4.F});
        CHECK_FAILS(loss.backward(), "changed since");
    }
    SUBCASE("a second pass") {
        const Tensor<> shared = w * w;
        const Tensor<> loss = sum(shared);
        loss.backward();
        CHECK_FAILS(loss.backward(), "already run");
        CHECK_FAILS(mean(shared).backward(), "already run");
    }
    SUBCASE("a pass within a pass") {
        const Tensor<> inner = sum(w);
        CHECK_FAILS(sum(hooked(w, [&] { inner.backward(); }) + w * data).backward(), "within another");
    }
    SUBCASE("no graph") {
        CHECK_FAILS((w * w).backward(), "scalar");
        CHECK_FAILS(sum(data).backward(), "parameter");
        const Inference inference{cpu};
        CHECK_FAILS(sum(w).backward(), "parameter");
    }

    CHECK(cpu.memory().live == live);
    optimizer.zero_grad();
    sum(w * data).backward();
    CHECK(numbers(w.grad()) == Numbers{3, 4});
}

TEST_CASE("a step between the forward and the backward pass is refused") {
    Cpu<> cpu;
    const Tensor<> w = parameter(tensor(cpu, {1, 2}));
    SGD optimizer{std::vector{w}};
    const Tensor<> x = tensor(cpu, {3, 4});
    const std::vector losses{sum(w * w), sum(rms_norm(x, w)),
                             sum(recompute([&](const Tensor<>& input) { return input * w * w; }, x))};
    optimizer.step();
    for (const Tensor<>& loss : losses) CHECK_FAILS(loss.backward(), "changed since");
}

TEST_CASE("the outputs of norms and activations are rebuilt, not held") {
    Cpu<> cpu;
    Rng rng{1};
    const Tensor<> x = parameter(randn(cpu, {256, 64}, rng));
    const Tensor<> gain = randn(cpu, {64}, rng);
    const auto check = [&](auto op) {
        const Tensor<> w = parameter(randn(cpu, {1, op().cols()}, rng));
        const Tensor<> twin = parameter(w);
        sum(linear(copy_as<float>(op()), twin)).backward();

        const Index live = cpu.memory().live;
        const Tensor<> loss = sum(linear(op(), w));
        CHECK(cpu.memory().live - live <= Pool::alignment);
        loss.backward();
        CHECK(numbers(w.grad()) == numbers(twin.grad()));
    };
    check([&] { return rms_norm(x, gain); });
    check([&] { return activate(x, Activation::gelu); });
    check([&] { return gated<Cpu<>>({x, gain}); });
}

TEST_CASE("a value that was overwritten is not rebuilt as it used to be") {
    Cpu<> cpu;
    const Tensor<> w = parameter(tensor(cpu, {1, 1}));
    const Tensor<> y = rms_norm(tensor(cpu, {3, 4}), tensor(cpu, {1, 1}));
    y.assign(std::vector{7.F, 8.F});
    sum(y * w).backward();
    CHECK(numbers(w.grad()) == Numbers{7, 8});
}

}  // namespace graft::test
