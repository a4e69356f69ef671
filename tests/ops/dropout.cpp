#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"
#include "support/errors.hpp"

namespace graft::test {
namespace {

constexpr Index mask_side = 512;

Tensor<> mask_of(Cpu<>& cpu, Dropout place, Index rows = mask_side) {
    return dropout(full(cpu, {rows, mask_side}, 1), place);
}

Tensor<> mask_of(Cpu<>& cpu, Dropout place, const std::vector<RowId>& ids) {
    const ModeScope scope = with_row_ids(upload(cpu, {std::ssize(ids), 1}, ids));
    return mask_of(cpu, place, std::ssize(ids));
}

/// The correlation of two masks that drop half, in standard errors.
double dependence(const Tensor<>& a, const Tensor<>& b) {
    const Tensor<> ones = full(a.backend(), a.shape(), 1);
    return std::abs(sum((a - ones) * (b - ones)).item()) / std::sqrt(a.size());
}

}  // namespace

TEST_CASE("dropout drops its share, and scales the rest to keep the mean") {
    Cpu<> cpu;
    for (const double p : {0.01, 0.1, 0.5, 0.9}) {
        const Numbers mask = numbers(mask_of(cpu, {p, 11}));
        const double count = mask.size();
        const Index dropped = std::ranges::count(mask, 0);
        CHECK(std::abs(dropped - p * count) < 4 * std::sqrt(count * p * (1 - p)));
        CHECK(std::ranges::count(mask, static_cast<float>(1 / (1 - p))) == count - dropped);
    }
    for (const double p : {-0.1, 1.0, not_a_number}) CHECK_FAILS(mask_of(cpu, {p, 11}), "dropout must be");
    const Inference inference{cpu};
    CHECK(numbers(mask_of(cpu, {0.5, 11}, 1)) == Numbers(mask_side, 1));
}

TEST_CASE("masks are independent across columns, rows, places, positions and steps") {
    Cpu<> cpu;
    const Tensor<> mask = mask_of(cpu, {0.5, 1});
    for (const Axis axis : {Axis::rows, Axis::cols}) {
        for (const Index lag : {1, 2, 3, 8, 16, 64, 256}) {
            CHECK(dependence(slice(mask, axis, 0, mask_side - lag), slice(mask, axis, lag, mask_side - lag)) < 4);
        }
    }
    CHECK(dependence(mask, mask_of(cpu, {0.5, 2})) < 4);
    std::vector<RowId> one_example(mask_side);
    for (std::uint32_t i = 0; i < mask_side; ++i) one_example[i] = {0, i + 1};
    CHECK(dependence(mask, mask_of(cpu, {0.5, 1}, one_example)) < 4);

    CHECK(numbers(mask) == numbers(mask_of(cpu, {0.5, 1})));
    SGD{std::vector{parameter(zeros(cpu, {1}))}}.step();
    CHECK(dependence(mask, mask_of(cpu, {0.5, 1})) < 4);
}

TEST_CASE("a row's mask follows its example and position, wherever the row lies") {
    Cpu<> cpu;
    const Tensor<> together = mask_of(cpu, {0.3, 5}, {{0, 0}, {0, 1}, {4, 0}, {4, 1}, {4, 2}});
    CHECK(numbers(mask_of(cpu, {0.3, 5}, {{4, 1}, {4, 2}})) == numbers(slice(together, Axis::rows, 3, 2)));

    const auto ids = upload(cpu, {2, 2}, std::vector<RowId>(4));
    CHECK_FAILS(with_row_ids(ids.detached_slice(Axis::cols, 0, 1)), "adjacent");
    const ModeScope scope = with_row_ids(ids);
    CHECK_FAILS(mask_of(cpu, {0.3, 5}, 3), "3 rows", "4");
}

}  // namespace graft::test
