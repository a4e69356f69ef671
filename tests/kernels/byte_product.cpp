#include <cmath>

#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"
#include "support/errors.hpp"

namespace graft::test {
namespace {

struct BothWays {
    Numbers y, dx;
};

/// Two grouped projections and their gradient. `outlier` is written into the input's first column.
BothWays project_both_ways(const CpuOptions& options, Index rows, Index inputs, Index outputs, AnyStorage storage,
                           double outlier = 1) {
    Cpu<> cpu{options};
    Rng rng{11};
    const Linear<AnyStorage> first{randn(cpu, {outputs, inputs}, rng), {}, storage};
    const Linear<AnyStorage> second{randn(cpu, {37, inputs}, rng), {}, storage};
    const Tensor<> x =
        parameter(tabulate(cpu, {rows, inputs}, [&](Index i) { return i % inputs == 0 ? outlier : rng.normal(); }));
    const Tensor<> y = finish(project(x, first, second));
    y.backward(randn(cpu, y.shape(), rng));
    return {numbers(y), numbers(x.grad())};
}

}  // namespace

TEST_CASE("8-bit products are within about 1% both ways, whatever the size and the number of threads") {
    if constexpr (!cpu::ByteDot::available) {
        CHECK_FAILS(Cpu<>({.int8 = true}), "8-bit products need");
        return;
    }
    Rng rng{4};
    for (int trial = 0; trial < 24; ++trial) {
        const Index rows = 5 + rng.below(40);
        const Index inputs = 9 + rng.below(trial % 4 == 0 ? 3300 : 200);
        const Index outputs = 1 + rng.below(trial % 4 == 1 ? 3300 : 200);
        const AnyStorage storage{trial % 3 == 0 ? AnyStorage::Kind::f32 : AnyStorage::Kind::nf4};
        INFO(message(rows, " x ", inputs, " x ", outputs));
        const BothWays exact = project_both_ways({.threads = 1}, rows, inputs, outputs, storage);
        const BothWays rounded = project_both_ways({.threads = 1, .int8 = true}, rows, inputs, outputs, storage);
        CHECK(relative_error(rounded.y, exact.y) < 0.016);
        CHECK(relative_error(rounded.dx, exact.dx) < 0.016);
        CHECK(relative_error(rounded.dx, exact.dx) > 1e-4);
        CHECK(project_both_ways({.threads = 3, .int8 = true}, rows, inputs, outputs, storage).y == rounded.y);
    }
}

TEST_CASE("an outlier coarsens only its own group, and a value that is not finite still shows") {
    if constexpr (cpu::ByteDot::available) {
        const auto error_with = [](double outlier) {
            const Numbers exact = project_both_ways({}, 16, 2048, 64, {}, outlier).y;
            const Numbers rounded = project_both_ways({.int8 = true}, 16, 2048, 64, {}, outlier).y;
            return relative_error(rounded, exact);
        };
        // With one scale for the whole row, this outlier would bring the error to about 7%.
        CHECK(error_with(45) < 0.025);
        for (const double broken : {not_a_number, infinity}) {
            CHECK_FALSE(std::isfinite(project_both_ways({.int8 = true}, 8, 100, 20, {}, broken).y[0]));
        }
    }
    CHECK_FAILS(Cpu<double>({.int8 = true}), "Cpu<float>");
}

}  // namespace graft::test
