// Seeded sweeps over the sizes at which a blocked product changes its path. Every matrix lies among NaNs, so a stray
// read spoils the result, and a stray write is seen.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include <Eigen/Core>
#include <doctest/doctest.h>

#include <graft/graft.hpp>
#include <graft/interop/eigen.hpp>

#include "oracle/compare.hpp"

namespace graft::test {
namespace {

template <std::floating_point T>
class Fenced {
public:
    /// Random values, or NaNs here too where the matrix is only to be written.
    Fenced(Index rows, Index cols, Rng& rng, bool filled = true) {
        const Index stride = cols + std::array{0, 0, 1, 16, 211}[rng.below(5)];
        const Index margin = 64 + rng.below(16);
        memory_.assign(rows * stride + 2 * margin, NAN);
        view = {memory_.data() + margin, rows, cols, stride};
        for (Index row = 0; filled && row < rows; ++row) {
            std::generate_n(view[row], cols, [&] { return static_cast<T>(rng.uniform(-1, 1)); });
        }
    }
    Fenced(const Fenced&) = delete;

    /// Each element is checked alone, since a norm would hide one wrong corner of a large result.
    bool holds(const Numbers& expected, Index depth) const {
        const double tolerance = 16 * std::numeric_limits<T>::epsilon() * (depth + 4);
        for (Index row = 0; row < view.rows; ++row) {
            const auto close = [&](double actual, double wanted) { return std::abs(actual - wanted) <= tolerance; };
            if (!std::equal(view[row], view[row] + view.cols, expected.data() + row * view.cols, close)) return false;
        }
        return std::ranges::count_if(memory_, [](T value) { return !std::isnan(value); }) == view.size();
    }

    View<T> view;

private:
    std::vector<T> memory_;
};

/// Adds scale · op(a) · op(b) to the columns of `total` from `first_col` on, by Eigen's own product in f64.
template <std::floating_point T>
void add_product(View<double> total, Index first_col, Input<T> a, Input<T> b, const ProductOptions& options) {
    Eigen::MatrixXd left = as_eigen(a).template cast<double>();
    Eigen::MatrixXd right = as_eigen(b).template cast<double>();
    if (options.transpose_a) left.transposeInPlace();
    if (options.transpose_b) right.transposeInPlace();
    Eigen::setNbThreads(1);  // its threads would only wait for cores that other tests hold
    const Eigen::MatrixXd product = left * right;
    as_eigen(total.col_range(first_col, right.cols())) += options.scale * product;
}

/// A size near a multiple of a likely tile, vector or block.
Index awkward_size(Rng& rng) {
    constexpr std::array units{1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 512, 768, 1024};
    return std::max<Index>(units[rng.below(units.size())] * (1 + rng.below(3)) + rng.below(3) - 1, 1);
}

/// Rows, columns and depth, of which any may be large so long as no matrix is.
std::array<Index, 3> awkward_sizes(Rng& rng) {
    while (true) {
        const std::array sizes{awkward_size(rng), awkward_size(rng), awkward_size(rng)};
        if (std::max({sizes[0] * sizes[1], sizes[1] * sizes[2], sizes[2] * sizes[0]}) < 400'000) return sizes;
    }
}

/// Neighbouring blocks get unlike scales, so that taking the wrong one shows.
Tensor<> unevenly_scaled(Cpu<>& cpu, const Shape& shape, Rng& rng) {
    return tabulate(cpu, shape, [&](Index i) { return rng.uniform(-1, 1) / (1 + i / 32 % 7); });
}

bool projects_rightly(const Weight<Cpu<>>& weight, Index rows, Rng& rng) {
    const Index inputs = weight.inputs(), outputs = weight.outputs();
    const Fenced<float> x{rows, inputs, rng}, y{rows, outputs, rng, false};
    Numbers expected(rows * outputs);
    add_product<float>({expected.data(), rows, outputs, outputs}, 0, x.view, weight.decode().view(),
                       {.transpose_b = true});
    const Cpu<>::Part part{weight.codec()};
    weight.backend().project(y.view, x.view, {&part, 1});
    return y.holds(expected, std::min<Index>(inputs, 500));
}

}  // namespace

TEST_CASE_TEMPLATE("dense products are right at every size, stride and transposition", T, float, double) {
    for (const int threads : {1, 2, 3}) {
        Cpu<T> cpu{{.threads = threads}};
        Rng rng(threads);
        for (int trial = 0; trial < 300; ++trial) {
            std::array sizes = awkward_sizes(rng);
            if (trial % 20 == 0) sizes[rng.below(3)] = 0;
            const Index rows = sizes[0], cols = sizes[1], depth = sizes[2];
            const ProductOptions options{rng.below(2) == 0, rng.below(2) == 0, rng.below(2) == 0 ? 1 : -0.5,
                                         rng.below(2) == 0};
            INFO(threads, " threads, trial ", trial, ": ", rows, " x ", cols, " x ", depth);
            const Fenced<T> a{options.transpose_a ? depth : rows, options.transpose_a ? rows : depth, rng};
            const Fenced<T> b{options.transpose_b ? cols : depth, options.transpose_b ? depth : cols, rng};
            const Fenced<T> c{rows, cols, rng, options.accumulate};
            Numbers expected(rows * cols);
            for (Index i = 0; options.accumulate && i < rows * cols; ++i) expected[i] = c.view[i / cols][i % cols];
            add_product<T>({expected.data(), rows, cols, cols}, 0, a.view, b.view, options);
            cpu.product(c.view, a.view, b.view, options);
            CHECK(c.holds(expected, depth));
        }
    }
}

TEST_CASE("a few rows, or a few more, meet 4-bit weights rightly, whatever their blocks and however deep") {
    Cpu<> cpu{{.threads = 2}};
    Rng rng{8};
    for (int trial = 0; trial < 120; ++trial) {
        const Index rows = 1 + rng.below(24), outputs = 1 + rng.below(trial % 2 == 0 ? 20 : 250);
        // Rows of whole blocks are packed in another way.
        const Index inputs = round_up(1 + rng.below(trial % 2 == 0 ? 9600 : 640), trial % 5 < 2 ? 64 : 8);
        INFO("trial ", trial, ": ", rows, " x ", outputs, " x ", inputs);
        const Tensor<> values = unevenly_scaled(cpu, {outputs, inputs}, rng);
        const std::array weights{Weight{values, NF4{}}, Weight{values, FourBit<Float4, 32, Scales::f32>{}},
                                 Weight{values, FourBit<NormalFloat4, 4096>{}},
                                 Weight{values, FourBit<Float4, 64, Scales::f32>{}}};
        CHECK(projects_rightly(weights[trial / 2 % 4], rows, rng));
    }
}

TEST_CASE("dozens of rows meet 4-bit weights rightly, however the threads split them") {
    for (const int threads : {1, 2, 7}) {
        Cpu<> cpu{{.threads = threads}};
        Rng rng(20 + threads);
        for (int trial = 0; trial < 40; ++trial) {
            const bool deep = trial % 2 == 0;
            const Index rows = 4 + rng.below(64), outputs = 1 + rng.below(deep ? 40 : 420);
            const Index inputs = 64 * (1 + rng.below(deep ? 140 : 8));
            INFO(threads, " threads, trial ", trial, ": ", rows, " x ", outputs, " x ", inputs);
            CHECK(projects_rightly(Weight{unevenly_scaled(cpu, {outputs, inputs}, rng), NF4{}}, rows, rng));
        }
    }
}

TEST_CASE_TEMPLATE("grouped projections are right at every size, storage and rank", T, float, double) {
    for (const int threads : {1, 2, 3}) {
        Cpu<T> cpu{{.threads = threads}};
        Rng rng(10 + threads);
        for (int trial = 0; trial < 120; ++trial) {
            const std::array sizes = awkward_sizes(rng);
            const Index rows = sizes[0], outputs = sizes[1], inputs = sizes[2];
            const Index rank = std::array{1, 3, 8, 16, 64, 65}[rng.below(6)];
            INFO(threads, " threads, trial ", trial, ": ", rows, " x ", outputs, " x ", inputs, ", rank ", rank);
            const Fenced<T> x{rows, inputs, rng}, dy{rows, outputs, rng};
            const Fenced<T> y{rows, outputs, rng, false}, dx{rows, inputs, rng, false};
            const Fenced<T> low{rows, rank, rng}, a{rank, inputs, rng}, b{outputs, rank, rng};
            Numbers expected_y(rows * outputs), expected_dx(rows * inputs);
            const View<double> total_y{expected_y.data(), rows, outputs, outputs};
            const View<double> total_dx{expected_dx.data(), rows, inputs, inputs};

            std::vector<Weight<Cpu<T>>> weights;
            std::vector<typename Cpu<T>::Part> forward, backward;
            for (Index first = 0; first < outputs; first += weights.back().outputs()) {
                const Index count =
                    weights.size() == 3 ? outputs - first : std::min(outputs - first, awkward_size(rng));
                const AnyStorage storage{static_cast<AnyStorage::Kind>(1 + rng.below(4))};
                const auto& weight = weights.emplace_back(uniform(cpu, {count, inputs}, rng, -1, 1), storage);
                const Tensor<Cpu<T>> dense = weight.decode();
                add_product<T>(total_y, first, x.view, dense.view(), {.transpose_b = true});
                add_product<T>(total_dx, 0, dy.view.col_range(first, count), dense.view(), {});
                forward.push_back({weight.codec()});
                backward.push_back({weight.codec()});
                if (rng.below(3) == 0) continue;
                forward.back() = {weight.codec(), low.view, b.view.row_range(first, count), 0.5};
                backward.back() = {weight.codec(), low.view, a.view, -0.25};
                add_product<T>(total_y, first, low.view, forward.back().factor, {.transpose_b = true, .scale = 0.5});
                add_product<T>(total_dx, 0, low.view, a.view, {.scale = -0.25});
            }
            cpu.project(y.view, x.view, forward);
            cpu.project_back(dx.view, dy.view, backward);
            CHECK(y.holds(expected_y, inputs + rank));
            CHECK(dx.holds(expected_dx, outputs + rank));
        }
    }
}

}  // namespace graft::test
