// The tests of FP8 products, for backend.cu.
#pragma once

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <span>
#include <vector>

#include <doctest/doctest.h>

#include <graft/cuda.cuh>

#include "cuda/scenarios.hpp"
#include "support/errors.hpp"

namespace graft::test {

inline bool lacks_fp8() { return gpu::older_than(gpu::describe(0), 89, "FP8").has_value(); }

/// What FP8 keeps of values that share a scale in runs of `run`.
inline Numbers rounded_to_fp8(Numbers values, Index run) {
    for (auto first = values.begin(); first != values.end(); first += run) {
        float largest = 0;
        for (const double value : std::span{first, first + run}) largest = std::max<float>(largest, std::abs(value));
        const float scale = gpu::fp8_scale(largest);
        for (double& value : std::span{first, first + run}) {
            value = static_cast<float>(gpu::fp8::nearest(static_cast<float>(value) / scale)) * scale;
        }
    }
    return values;
}

/// Three weights of one input, the first and last with low-rank terms, whose rows differ in size by factors of 4096.
struct GroupedProduct {
    using Gpu = Cuda<bf16>;
    static constexpr Index rank = 4;

    AnyStorage::Kind storage = AnyStorage::Kind::nf4;
    Index rows = 7;
    Index inputs = 144;
    std::vector<Index> outputs{160, 16, 48};
    bool back = false;
    bool frozen = true;

    /// The worst row's distance from the product of the operands as they are, or as FP8 rounds them.
    double error(Gpu& gpu, bool in_fp8) const {
        Rng rng{2};
        const Index all_outputs = std::reduce(outputs.begin(), outputs.end());
        const Index depth = back ? all_outputs : inputs;
        const Index cols = back ? inputs : all_outputs;
        const auto uneven = [&](Index width) {
            return tabulate(gpu, {rows, width},
                            [&](Index i) { return std::ldexp(rng.normal(), -12 * (i / width % 4)); });
        };
        const Tensor<Gpu> in = uneven(depth);
        const Tensor<Gpu> low = uneven(rank);

        std::vector<Weight<Gpu>> weights;
        std::vector<WideTensor<Gpu>> factors;
        std::vector<Gpu::Part> parts;
        Numbers w;
        Numbers expected(rows * cols);
        for (const Index count : outputs) {
            const Weight<Gpu>& weight = weights.emplace_back(
                randn<float>(gpu, {count, inputs}, rng, 0.01 * (1 + parts.size())), AnyStorage{storage});
            Gpu::Part& part = parts.emplace_back(Gpu::Part{.weight = weight.codec(), .frozen = frozen});
            if (parts.size() != 2) {
                factors.push_back(randn<float>(gpu, back ? Shape{rank, inputs} : Shape{count, rank}, rng, 0.2));
                part = {weight.codec(), low.view(), factors.back().view(), 0.5, frozen};
                add_term(expected, numbers(low), numbers(factors.back()), back ? 0 : std::ssize(w) / inputs,
                         part.scale);
            }
            std::ranges::copy(numbers(weight.decode()), std::back_inserter(w));
        }
        const Tensor<Gpu> out{gpu, {rows, cols}};
        back ? gpu.project_back(out.write(), in.view(), parts) : gpu.project(out.write(), in.view(), parts);

        const Numbers x = in_fp8 ? rounded_to_fp8(numbers(in), depth) : numbers(in);
        if (in_fp8) w = rounded_to_fp8(w, std::ssize(w));
        double worst = 0;
        for (Index row = 0; row < rows; ++row) {
            Numbers sums(expected.begin() + row * cols, expected.begin() + (row + 1) * cols);
            for (Index col = 0; col < cols; ++col) {
                for (Index k = 0; k < depth; ++k)
                    sums[col] += x[row * depth + k] * w[back ? k * cols + col : col * depth + k];
            }
            const double distance = relative_error(numbers(out.detached_slice(Axis::rows, row, 1)), sums);
            REQUIRE(std::isfinite(distance));
            worst = std::max(worst, distance);
        }
        return worst;
    }

private:
    void add_term(Numbers& sums, const Numbers& low, const Numbers& factor, Index first, double scale) const {
        const Index cols = std::ssize(sums) / rows;
        const Index width = std::ssize(factor) / rank;
        for (Index i = 0; i < rows * width * rank; ++i) {
            const Index row = i / rank / width, col = i / rank % width, k = i % rank;
            sums[row * cols + first + col] +=
                scale * low[row * rank + k] * factor[back ? k * width + col : col * rank + k];
        }
    }
};

TEST_CASE("fp8: a frozen product is that of the rounded operands, whichever way it is scaled") {
    if (lacks_fp8()) return;
    using Kind = AnyStorage::Kind;
    for (const bool fused : {true, false}) {
        Cuda<bf16> gpu{{.fp8 = true, .fused_scales = fused}};
        for (const Kind storage : {Kind::nf4, Kind::int8, Kind::bf16, Kind::f32}) {
            for (const bool back : {false, true}) {
                INFO("fused ", fused, ", storage ", static_cast<int>(storage), ", back ", back);
                const GroupedProduct product{.storage = storage, .back = back};
                CHECK(product.error(gpu, true) < 6e-3);
                CHECK(product.error(gpu, false) > 2e-2);
            }
        }
    }
}

/// Whether the kernel that wrote `x` left a copy that is `x` as FP8 rounds it.
inline bool has_true_copy(const Tensor<Cuda<bf16>>& x) {
    const detail::TakenOperand taken{x};
    const gpu::RoundedRows copy = gpu::RoundedRows::of(taken.view());
    if (!copy) return false;
    std::vector<gpu::fp8> values(x.size());
    std::vector<float> scales(x.rows());
    x.backend().download(View<gpu::fp8>{values.data(), x.rows(), x.cols(), x.cols()}, copy.values);
    x.backend().download(View<float>{scales.data(), 1, x.rows(), x.rows()}, {copy.scales, 1, x.rows(), x.rows()});
    Numbers actual;
    for (Index i = 0; i < x.size(); ++i) actual.push_back(static_cast<float>(values[i]) * scales[i / x.cols()]);
    return actual == rounded_to_fp8(numbers(x), x.cols());
}

/// Each op that can leave a rounded copy, of its result or of its input's gradient.
struct Producer {
    using Gpu = Cuda<bf16>;
    enum class Op { norm, activate, gated, finish, rotary, rotary_of_narrow_heads };
    enum class Gain { none, frozen, trained };

    Op op;
    Gain gain;
    Shape shape;

    /// The result and the gradient. In FP8 their copies are checked.
    Numbers run(Gpu& gpu) const {
        Rng rng{3};
        const bool in_fp8 = gpu.options().fp8;
        Numbers gradient;
        Projected<Gpu> x{tabulate(gpu, shape, [&](Index i) { return std::ldexp(rng.normal(), -(i / shape.cols())); })};
        record(x.raw, [&](const Tensor<Gpu>& d_raw) {
            CHECK(has_true_copy(d_raw) == in_fp8);
            gradient = numbers(d_raw);
        });
        x.gradient_reader = detail::NextReader::frozen_product;
        if (gain != Gain::none) x.gain = uniform<float>(gpu, {shape.cols()}, rng, 0.5, 2);
        if (gain == Gain::trained) x.gain = parameter(x.gain);

        const Tensor<Gpu> y = apply(gpu, x, rng);
        CHECK(has_true_copy(y) == (in_fp8 && op <= Op::gated));
        Numbers all = numbers(y);
        y.backward(randn(gpu, y.shape(), rng));
        REQUIRE(std::ssize(gradient) == shape.size());
        all.insert(all.end(), gradient.begin(), gradient.end());
        return all;
    }

private:
    Tensor<Gpu> apply(Gpu& gpu, const Projected<Gpu>& x, Rng& rng) const {
        const Tensor<Gpu> residual = randn(gpu, shape, rng);
        switch (op) {
            case Op::norm: return add_norm<Gpu>(residual, x, randn<float>(gpu, {shape.cols()}, rng), {}, {}).normed;
            case Op::activate: return activate(x, Activation::gelu);
            case Op::gated: return gated(x);
            case Op::finish: return finish(x, residual);
            default: return rotary(x, randn<float>(gpu, {shape.rows(), op == Op::rotary ? 16 : 6}, rng), 3);
        }
    }
};

TEST_CASE("fp8: a kernel that writes an operand also rounds it, and changes nothing else") {
    if (lacks_fp8()) return;
    using enum Producer::Op;
    using Gain = Producer::Gain;
    Cuda<bf16> rounding{{.fp8 = true}};
    Cuda<bf16> plain;
    // Less than a warp's worth, several packs a thread, all that shared memory holds, and more.
    for (const Index cols : {96, 4128, 49152, 49184}) {
        for (const Producer::Op op : {norm, activate, gated, finish, rotary, rotary_of_narrow_heads}) {
            for (const Gain gain : {Gain::none, Gain::frozen, Gain::trained}) {
                if (cols > 4128 && (op != gated || gain != Gain::none)) continue;
                INFO(cols, " columns, op ", static_cast<int>(op), ", gain ", static_cast<int>(gain));
                const Producer producer{op, gain, {5, cols}};
                // Not equal, since the compiler may fuse other multiplications in each instance of a kernel.
                CHECK(relative_error(producer.run(rounding), producer.run(plain)) < 1e-4);
            }
        }
    }
}

TEST_CASE("fp8: a product reads a rounded copy only if it is of the very same rows") {
    if (lacks_fp8()) return;
    using Gpu = Cuda<bf16>;
    Gpu gpu{{.tune = false, .fp8 = true}};
    Rng rng{4};
    const auto check = [&](const auto& change) {
        const Tensor<Gpu> x = change(activate(randn(gpu, {12, 64}, rng), Activation::silu));
        const Linear<NF4, Gpu> layer{randn(gpu, {32, x.cols()}, rng)};
        const Numbers expected = numbers(layer(copy_as<bf16>(x)));
        CHECK(numbers(layer(x)) == expected);
    };
    check([](const Tensor<Gpu>& x) { return x; });
    check([](const Tensor<Gpu>& x) { return x.detached_reshape({24, 32}); });
    check([](const Tensor<Gpu>& x) { return x.detached_slice(Axis::cols, 0, 32); });
    check([](const Tensor<Gpu>& x) { return x.detached_slice(Axis::rows, 2, 10); });
    check([&](const Tensor<Gpu>& x) {
        x.assign(randn(gpu, x.shape(), rng).to_vector());
        return x;
    });
}

TEST_CASE("fp8: a weight that has grown gets a new scale") {
    if (lacks_fp8()) return;
    using Gpu = Cuda<bf16>;
    Gpu gpu{{.tune = false, .fp8 = true}};
    Rng rng{6};
    const Tensor<Gpu> x = randn(gpu, {12, 64}, rng), values = randn(gpu, {32, 64}, rng);
    const Linear<Dense, Gpu> layer{weight_in_place(values)};
    Numbers expected = numbers(layer(x));
    CHECK(numbers(layer(x)) == expected);

    gpu.map(kernels::Scale{64}, values.write(), values.view());
    for (double& each : expected) each *= 64;
    CHECK(numbers(layer(x)) == expected);

    Tensor<Gpu> y;
    {
        CudaGraph graph{gpu, [&] { y = layer(x); }};
        gpu.map(kernels::Scale{64}, values.write(), values.view());
        graph.replay();
    }
    for (double& each : expected) each *= 64;
    CHECK(numbers(y) == expected);
}

TEST_CASE("fp8: a gradient that is shared or added to gives what it would with no rounded copy") {
    if (lacks_fp8()) return;
    using Gpu = Cuda<bf16>;
    Gpu gpu{{.tune = false, .fp8 = true}};
    const auto gradient = [&](bool with_copies) {
        Rng rng{5};
        const Linear<NF4, Gpu> layer{randn(gpu, {32, 32}, rng, 0.2)};
        const auto projected = [&](const Tensor<Gpu>& x) {
            Projected<Gpu> y = project(x, layer);
            REQUIRE(y.gradient_reader == detail::NextReader::frozen_product);
            return with_copies ? y : Projected<Gpu>{y.raw};
        };
        Numbers result;
        Tensor<Gpu> x = randn(gpu, {9, 32}, rng);
        record(x, [&](const Tensor<Gpu>& dx) { result = numbers(dx); });
        const Projected<Gpu> read_twice = projected(x);
        Normed<Gpu> stream{activate(read_twice, Activation::silu), activate(read_twice, Activation::gelu)};
        for (int block = 0; block < 3; ++block)
            stream = add_norm<Gpu>(stream.sum, projected(stream.normed), full<float>(gpu, {32}, 1), {}, {});
        stream.normed.backward(randn(gpu, x.shape(), rng));
        REQUIRE(std::ssize(result) == x.size());
        return result;
    };
    CHECK(relative_error(gradient(true), gradient(false)) < 1e-3);
}

TEST_CASE("fp8: a graph does not read a rounded copy that was made before it") {
    if (lacks_fp8()) return;
    using Gpu = Cuda<bf16>;
    Gpu gpu{{.tune = false, .fp8 = true}};
    Rng rng{6};
    const Linear<NF4, Gpu> layer{randn(gpu, {32, 64}, rng)};
    const Tensor<Gpu> later = randn(gpu, {12, 64}, rng);
    const Numbers expected = numbers(layer(later));
    const Tensor<Gpu> x = activate(later, Activation::silu);
    Tensor<Gpu> y;
    Gpu::Graph graph = gpu.record([&] { y = layer(x); });
    gpu.copy(x.write(), later.view());
    graph.launch();
    CHECK(numbers(y) == expected);
}

TEST_CASE("fp8: other products stay in bf16") {
    if (lacks_fp8()) return;
    Cuda<bf16> gpu{{.tune = false, .fp8 = true}};
    const std::vector<GroupedProduct> products{{.frozen = false},
                                               {.rows = 4},
                                               {.inputs = 136},
                                               {.outputs = {160, 8, 40}, .back = true},
                                               {.inputs = 16, .outputs = {30000}}};
    for (const GroupedProduct& product : products) {
        INFO("product ", &product - products.data());
        CHECK(product.error(gpu, false) < 6e-3);
    }
}

TEST_CASE("fp8: a value that is not finite spoils its row, and no other") {
    if (lacks_fp8()) return;
    Cuda<bf16> gpu{{.fp8 = true}};
    const Linear<NF4, Cuda<bf16>> layer{full(gpu, {16, 16}, 1)};
    const Numbers row_values{1, not_a_number, 0, INFINITY, -2};
    const Numbers y =
        numbers(layer(tabulate(gpu, {5, 16}, [&](Index i) { return i % 16 == 3 ? row_values[i / 16] : 0; })));
    for (std::size_t i = 0; i < y.size(); ++i) {
        CHECK((std::isfinite(row_values[i / 16]) ? y[i] == row_values[i / 16] : !std::isfinite(y[i])));
    }
}

TEST_CASE("fp8: training follows the CPU's loss") {
    if (lacks_fp8()) return;
    Cuda<bf16> gpu{{.fp8 = true}};
    const Numbers expected = reference_losses(50);
    const Numbers losses = SmallTraining{gpu}.losses(50);
    CHECK(relative_error(losses, expected) < 0.02);
}

TEST_CASE("refusals: FP8 needs bf16 around it, and a GPU that has it") {
    if (lacks_fp8()) {
        CHECK_FAILS(Cuda<bf16>({.fp8 = true}), "FP8 needs sm_89");
    } else {
        CHECK_FAILS(Cuda<float>({.fp8 = true}), "Cuda<bf16>");
    }
}

}  // namespace graft::test
