#include <doctest/doctest.h>

#include <graft/train/data_order.hpp>

#include "support/errors.hpp"

namespace graft::test {

namespace {

std::vector<Index> epoch_of(DataOrder order, Index epoch) {
    std::vector<Index> seen;
    for (Index step = 0; step < order.steps_in(1); ++step) {
        for (const Index example : order.examples_of(epoch * order.steps_in(1) + step)) seen.push_back(example);
    }
    return seen;
}

}  // namespace

TEST_CASE("every epoch has each example once, in an order of its own") {
    std::vector<Index> all(23);
    std::iota(all.begin(), all.end(), 0);
    DataOrder order{23, 5, 1};
    CHECK(order.steps_in(1) == 5);
    CHECK(order.examples_of(4).size() == 3);
    for (const Index epoch : {0, 1, 7}) CHECK(std::ranges::is_permutation(epoch_of(order, epoch), all));
    CHECK(epoch_of(order, 0) != epoch_of(order, 1));
    CHECK(epoch_of(order, 0) != epoch_of({23, 5, 2}, 0));
    CHECK(epoch_of({23, 5, 1, false}, 3) == all);
    CHECK(DataOrder{3, 8, 0}.examples_of(5).size() == 3);
}

TEST_CASE("a step's examples do not depend on the steps that were asked for before") {
    DataOrder used{23, 5, 1};
    for (Index step = 0; step < 40; ++step) used.examples_of(step);
    CHECK(epoch_of(used, 2) == epoch_of({23, 5, 1}, 2));
    CHECK_FAILS(used.examples_of(-1), "no step -1");
    CHECK_FAILS((DataOrder{0, 5, 1}), "at least one example");
}

TEST_CASE("packed steps are as full as the order allows, and can be asked for in any order") {
    Rng rng{3};
    std::vector<std::int32_t> lengths(41);
    for (std::int32_t& length : lengths) length = static_cast<std::int32_t>(1 + rng.below(20));
    DataOrder order = DataOrder::packed(lengths, 20, 1);
    std::vector<std::vector<Index>> steps;
    for (Index epoch = 0; epoch < 4; ++epoch) {
        const std::vector<Index> unpacked = epoch_of({41, 5, 1}, epoch);
        std::vector<Index> seen;
        while (seen.size() < unpacked.size()) {
            const auto examples = order.examples_of(std::ssize(steps));
            steps.emplace_back(examples.begin(), examples.end());
            seen.insert(seen.end(), examples.begin(), examples.end());
            Index tokens = 0;
            for (const Index example : examples) tokens += lengths[example];
            CHECK(tokens <= 20);
            if (seen.size() < unpacked.size()) CHECK(tokens + lengths[unpacked[seen.size()]] > 20);
        }
        CHECK(seen == unpacked);
        CHECK(DataOrder::packed(lengths, 20, 1).steps_in(epoch + 1) == std::ssize(steps));
    }
    for (int trial = 0; trial < 50; ++trial) {
        order.steps_in(1 + rng.below(6));
        const Index step = rng.below(std::ssize(steps));
        CHECK(std::ranges::equal(order.examples_of(step), steps[step]));
    }
    CHECK_FAILS(DataOrder::packed({3, 21}, 20, 1), "21 tokens");
}

}  // namespace graft::test
