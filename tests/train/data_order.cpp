#include <doctest/doctest.h>

#include <graft/train/data_order.hpp>

#include "support/errors.hpp"

namespace graft::test {

namespace {

std::vector<Index> epoch_of(DataOrder order, Index epoch) {
    std::vector<Index> seen;
    for (Index step = 0; step < order.steps_per_epoch(); ++step) {
        for (const Index example : order.examples_of(epoch * order.steps_per_epoch() + step)) seen.push_back(example);
    }
    return seen;
}

}  // namespace

TEST_CASE("every epoch has each example once, in an order of its own") {
    std::vector<Index> all(23);
    std::iota(all.begin(), all.end(), 0);
    DataOrder order{23, 5, 1};
    CHECK(order.steps_per_epoch() == 5);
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

}  // namespace graft::test
