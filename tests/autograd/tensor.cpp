#include <vector>

#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"
#include "support/errors.hpp"

namespace graft::test {

TEST_CASE("tensors are made from lists, and print") {
    Cpu<> cpu;
    const Tensor<> x = tensor(cpu, {2, 3}, {1, 2, 3, 4, 5.5, -6});
    CHECK(x.string() == "[[1, 2, 3], [4, 5.5, -6]]");
    CHECK(slice(x, Axis::cols, 1, 1).string() == "[[2], [5.5]]");
    CHECK(sum(x).string() == "9.5");
    CHECK(zeros(cpu, {9}).string() == "[0, 0, 0, 0, 0, 0, 0, 0, ...]");
    CHECK(zeros(cpu, {2, 0}).string() == "[[], []]");
    CHECK(Tensor<>{}.string() == "undefined");
    CHECK_FAILS(tensor(cpu, {2, 2}, {1, 2, 3}), "3 values", "[2, 2]");
    CHECK_FAILS(x.item(), "[2, 3]");
    CHECK_FAILS(slice(x, Axis::rows, 1, 2), "outside", "[2, 3]");
    CHECK_FAILS(reshape(x, {5}), "[2, 3]", "[5]");
}

TEST_CASE("a tensor moves between backends, and ops do not mix them") {
    Cpu<> cpu;
    Cpu<> other;
    Cpu<double> wide;
    const Tensor<> x = slice(parameter(tensor(cpu, {2, 3}, {1, 2, 3, 4, 5, 6})), Axis::cols, 1, 2);
    const Tensor<Cpu<double>> moved = to(wide, x);
    CHECK(moved.string() == "[[2, 3], [5, 6]]");
    CHECK(!moved.requires_grad());
    CHECK_FAILS(x + to(other, moved), "different backends");
    CHECK_FAILS(x.backward(to(other, moved)), "another backend");
}

TEST_CASE("an undefined tensor is refused, however it came about") {
    Cpu<> cpu;
    const Tensor<> w = parameter(tensor(cpu, {1, 2}));
    for (const Tensor<>& none : {Tensor<>{}, w.grad()}) {
        CHECK(!none);
        CHECK_FAILS(none.item(), "undefined");
        CHECK_FAILS(none.to_vector(), "undefined");
        CHECK_FAILS(none.assign(std::vector{1.F}), "undefined");
        CHECK_FAILS(sum(none), "undefined");
        CHECK_FAILS(2.0 * none, "undefined");
        CHECK_FAILS(sum(w).backward(none), "undefined");
    }
}

}  // namespace graft::test
