#include <cmath>

#include <doctest/doctest.h>

#include <graft/core/random.hpp>

namespace graft::test {

TEST_CASE("a fork depends on the seed and its name, and not on other forks") {
    Rng rng{5};
    const auto first = rng.fork("q").bits();
    CHECK(rng.fork("k").bits() != first);
    CHECK(rng.fork("q").bits() == first);
    CHECK(Rng{6}.fork("q").bits() != first);
    CHECK(rng.bits() == Rng{5}.bits());
}

TEST_CASE("normal draws have the normal distribution's moments") {
    Rng rng{1};
    constexpr int count = 200'000;
    double moments[4]{};
    for (int i = 0; i < count; ++i) {
        const double value = rng.normal();
        for (int power = 0; power < 4; ++power) moments[power] += std::pow(value, power + 1) / count;
    }
    CHECK(std::abs(moments[0]) < 0.01);
    CHECK(std::abs(moments[1] - 1) < 0.015);
    CHECK(std::abs(moments[2]) < 0.04);
    CHECK(std::abs(moments[3] - 3) < 0.1);
}

}  // namespace graft::test
