#include <array>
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

struct RoundedMode {
    Products products;
    bool available;
    double least_error, most_error;
};

constexpr std::array rounded_modes{RoundedMode{Products::int8, cpu::ByteDot::available, 2e-3, 0.016},
                                   RoundedMode{Products::bf16, cpu::HalfDot::available, 1e-3, 0.004}};

}  // namespace

TEST_CASE("rounded products are as accurate as promised both ways, whatever the size and the number of threads") {
    for (const RoundedMode& mode : rounded_modes) {
        if (!mode.available) {
            CHECK_FAILS(Cpu<>({.products = mode.products}), "this processor or this build lacks");
            continue;
        }
        Rng rng{4};
        for (int trial = 0; trial < 24; ++trial) {
            const Index rows = 17 + rng.below(60);
            const Index inputs = 9 + rng.below(trial % 4 == 0 ? 3300 : 200);
            const Index outputs = 1 + rng.below(trial % 4 == 1 ? 3300 : 200);
            const AnyStorage storage{trial % 3 == 0 ? AnyStorage::Kind::f32 : AnyStorage::Kind::nf4};
            INFO(message(rows, " x ", inputs, " x ", outputs));
            const BothWays exact = project_both_ways({.threads = 1}, rows, inputs, outputs, storage);
            const BothWays rounded =
                project_both_ways({.threads = 1, .products = mode.products}, rows, inputs, outputs, storage);
            CHECK(relative_error(rounded.y, exact.y) < mode.most_error);
            CHECK(relative_error(rounded.dx, exact.dx) < mode.most_error);
            CHECK(relative_error(rounded.dx, exact.dx) > mode.least_error / 4);
            CHECK(project_both_ways({.threads = 3, .products = mode.products}, rows, inputs, outputs, storage).y ==
                  rounded.y);
        }
    }
    CHECK_FAILS(Cpu<double>({.products = Products::int8}), "Cpu<float>");
}

TEST_CASE("4-bit weights whose rows are whole blocks are rounded for any number of rows and of threads") {
    for (const RoundedMode& mode : rounded_modes) {
        Rng rng{6};
        for (int trial = 0; trial < (mode.available ? 20 : 0); ++trial) {
            const Index rows = 1 + trial * trial / 5;
            const Index inputs = 64 * (trial % 4 == 0 ? 40 + trial * 3 : 1 + rng.below(5));
            const Index outputs = 1 + rng.below(trial % 4 == 0 ? 60 : 500);
            const AnyStorage storage{trial % 3 == 0 ? AnyStorage::Kind::fp4 : AnyStorage::Kind::nf4};
            INFO(message(rows, " x ", inputs, " x ", outputs));
            const auto result = [&](int threads, Products products) {
                return project_both_ways({.threads = threads, .products = products}, rows, inputs, outputs, storage).y;
            };
            const Numbers rounded = result(1, mode.products);
            const double error = relative_error(rounded, result(1, Products::exact));
            CHECK(error < 1.25 * mode.most_error);  // FP4's values fall badly among 7-bit levels
            CHECK(error > mode.least_error / 4);
            CHECK(result(3, mode.products) == rounded);
        }
    }
}

TEST_CASE("a few rows meet 4-bit weights on integers too") {
    Rng rng{5};
    for (int trial = 0; trial < (cpu::ByteDot::available ? 32 : 0); ++trial) {
        const Index rows = 1 + trial % 16;
        const Index inputs = 256 + 8 * rng.below(trial % 4 == 0 ? 400 : 30);
        const AnyStorage storage{trial % 3 == 0 ? AnyStorage::Kind::fp4 : AnyStorage::Kind::nf4};
        INFO(message(rows, " x ", inputs));
        const double error =
            relative_error(project_both_ways({.products = Products::int8}, rows, inputs, 70, storage).y,
                           project_both_ways({}, rows, inputs, 70, storage).y);
        CHECK(error < 0.02);
        CHECK(error > 1e-3);
    }
}

TEST_CASE("an outlier coarsens only its own group, and a value that is not finite still shows") {
    for (const RoundedMode& mode : rounded_modes) {
        if (!mode.available) continue;
        const CpuOptions options{.products = mode.products};
        for (const Index rows : {2, 24}) {
            const auto result = [&](const CpuOptions& chosen, double outlier) {
                return project_both_ways(chosen, rows, 2048, 64, {AnyStorage::Kind::nf4}, outlier).y;
            };
            // With one scale for the whole row, this outlier would bring the error to about 7%.
            CHECK(relative_error(result(options, 45), result({}, 45)) < 0.025);
            for (const double broken : {not_a_number, infinity}) CHECK_FALSE(std::isfinite(result(options, broken)[0]));
        }
    }
}

}  // namespace graft::test
