#include <cmath>

#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"

namespace graft::test {

TEST_CASE("Int8 rounds each weight to a 127th of the largest in its row") {
    Cpu<> cpu;
    Rng rng{5};
    for (const Index cols : {1, 63, 64, 65, 301}) {
        // Rows differ in size by orders of magnitude, and one is zero.
        const auto values = tabulate(
            cpu, {7, cols}, [&](Index i) { return i / cols == 3 ? 0 : rng.normal() * std::pow(30, i / cols - 4); });
        const Weight<Cpu<>> weight{values, Int8{}};
        CHECK(weight.bytes() == round_up(7 * cols, 4) + 28);
        const Numbers given = numbers(values);
        const Numbers stored = numbers(weight.decode());
        for (Index first = 0; first < values.size(); first += cols) {
            double step = 0;
            for (Index i = first; i < first + cols; ++i) step = std::max(step, std::abs(given[i]) / 127);
            for (Index i = first; i < first + cols; ++i) {
                REQUIRE(std::abs(stored[i] - given[i]) <= 0.5001 * step);
                if (step > 0) REQUIRE(std::abs(std::remainder(stored[i] / step, 1)) < 1e-4);
            }
        }
    }
}

TEST_CASE("Int8 does not turn a broken row into a sound one") {
    Cpu<> cpu;
    const Numbers stored = numbers(Weight<Cpu<>>{tensor(cpu, {2, 2}, {1, not_a_number, 127, -3}), Int8{}}.decode());
    CHECK(std::isnan(stored[1]));
    CHECK(stored[3] == doctest::Approx(-3));
}

}  // namespace graft::test
