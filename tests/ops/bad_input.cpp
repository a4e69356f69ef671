#include <cmath>
#include <vector>

#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"
#include "support/errors.hpp"

namespace graft::test {

TEST_CASE("ops name the shapes that do not fit") {
    Cpu<> cpu;
    const Tensor<> x = zeros(cpu, {2, 3});
    const Tensor<> four = zeros(cpu, {4});
    CHECK_FAILS(x + four, "[2, 3]", "[4]");
    CHECK_FAILS(mse(x, four), "mse", "[2, 3]", "[4]");
    CHECK_FAILS(concat(x, four), "concat", "[2, 3]", "[4]");
    CHECK_FAILS(linear(x, zeros(cpu, {3, 2})), "linear", "[2, 3]", "[3, 2]");
    CHECK_FAILS(rms_norm(x, four), "norm", "[2, 3]", "[4]");
    CHECK_FAILS(finish<Cpu<>>({x, four}), "finish", "[2, 3]", "[4]");
    CHECK_FAILS(gated<Cpu<>>({x}), "gated", "[2, 3]");
    CHECK_FAILS(rotary<Cpu<>>({x}, zeros(cpu, {2, 2}), 2), "rotary", "2 heads");
    CHECK_FAILS(rotary_table(Tensor<Cpu<>, RowId>{}, four), "rotary_table", "undefined");
    CHECK_FAILS(mean(zeros(cpu, {0})), "no values");
}

TEST_CASE("each projection's factors, gain and bias must fit its own weight") {
    Cpu<> cpu;
    const Tensor<> x = zeros(cpu, {2, 4});
    const Weight three{zeros(cpu, {3, 4}), Dense{}};
    const Weight five{zeros(cpu, {5, 4}), Dense{}};
    const auto apply = [&](const std::vector<Projection<Cpu<>>>& layers) {
        return finish(project<Cpu<>>(x, std::span{layers}));
    };
    CHECK_FAILS(apply({{three, zeros(cpu, {5})}, {five, zeros(cpu, {3})}}), "[5]", "[3, 4]");
    CHECK_FAILS(apply({{three, {}, {x, x}}}), "factors", "[3, 4]");
    CHECK_FAILS(apply({{three, {}, {{}, zeros(cpu, {3, 2})}}}), "factors", "[3, 4]");
    CHECK_FAILS(apply({{three.as(Layout::embedding)}}), "project", "[3, 4]");
}

TEST_CASE("ids and labels out of range are refused") {
    Cpu<> cpu;
    const Tensor<> x = zeros(cpu, {2, 3});
    const Embedding<> table{x};
    CHECK_FAILS(table(std::vector{0, 2}), "embed", "2 is out of range");
    CHECK_FAILS(table(std::vector{-1}), "-1");
    CHECK_FAILS(table(std::vector{ignored_label}), "not an id");
    CHECK_FAILS(cross_entropy(x, std::vector{0, 3}), "3 is out of range");
    CHECK_FAILS(cross_entropy(x, std::vector{0}), "1 labels");
    CHECK_FAILS(cross_entropy(x, std::vector{ignored_label, ignored_label}), "every label");
    CHECK(cross_entropy(x, std::vector{ignored_label, 2}).item() == doctest::Approx(std::log(3)));
}

TEST_CASE("attention refuses examples, heads and caches that do not fit") {
    Cpu<> cpu;
    Cpu<> other;
    const Tensor<> qkv = zeros(cpu, {2, 6});
    const Boundaries example{cpu, std::vector{0, 2}};
    const AttentionShape shape{1, 1, 2, 1.0};
    CHECK_FAILS((Boundaries{cpu, std::vector{0, 3, 2}}), "rise from 0");
    CHECK_FAILS(attention(qkv, shape, Boundaries{cpu, std::vector{0, 3}}), "[3, 6]", "[2, 6]");
    CHECK_FAILS(attention(qkv, {3, 2, 2, 1.0}, example), "3 heads", "2 key heads");
    CHECK_FAILS(attention(qkv, {1, 1, 2, 1.0, false, 4}, example), "window");
    CHECK_FAILS(cached_attention(qkv, shape, example, zeros(cpu, {4, 4}), 3), "cache", "[4, 4]");
    CHECK_FAILS(cached_attention(qkv, shape, example, zeros(other, {4, 4}), 0), "different backends");
    CHECK_FAILS(cached_attention(parameter(qkv), shape, example, zeros(cpu, {4, 4}), 0), "Inference");
}

// The optimizer skips a step by its gradient's norm, so no op may turn a NaN into a sound number.
TEST_CASE("a NaN passes through every op, and extreme values make none") {
    Cpu<> cpu;
    for (const double odd : {not_a_number, 1e4, -1e4, 1e-40}) {
        const auto check = [&](const char* name, auto op) {
            INFO(std::string{name}, " of ", odd);
            const Tensor<> x = parameter(tensor(cpu, {2, 3}, {odd, 1, 2, 3, odd, 5}));
            const Tensor<> y = op(x);
            sum(y * y).backward();
            CHECK(all_finite(numbers(y)) == !std::isnan(odd));
            CHECK(all_finite(numbers(x.grad())) == !std::isnan(odd));
        };
        for (const Activation kind :
             {Activation::relu, Activation::silu, Activation::gelu, Activation::gelu_tanh, Activation::tanh}) {
            check("activate", [&](const Tensor<>& x) { return activate(x, kind); });
        }
        check("norm", [&](const Tensor<>& x) { return rms_norm(x, full(cpu, {3}, 1)); });
        check("cross_entropy", [&](const Tensor<>& x) { return cross_entropy(x, std::vector{1, 2}); });
        check("attention", [&](const Tensor<>& x) {
            return attention(x, {1, 1, 1, 1.0}, Boundaries{cpu, std::vector{0, 2}});
        });
    }
}

}  // namespace graft::test
