#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"
#include "support/errors.hpp"

namespace graft::test {
namespace {

/// A user's own storage: eight bits a weight, and a scale for each row.
struct RowInt8 {
    struct View {
        float* scales;
        std::int8_t* codes;
        Index cols;

        void encode(Index first, Index count, const float* values) const {
            float largest = 0;
            for (Index i = 0; i < count; ++i) largest = std::max(largest, std::abs(values[i]));
            scales[first / cols] = largest / 127;
            for (Index i = 0; i < count; ++i) codes[first + i] = std::lround(values[i] * 127 / largest);
        }

        void decode(Index first, Index count, float* out) const {
            for (Index i = 0; i < count; ++i) out[i] = codes[first + i] * scales[first / cols];
        }
    };

    static Index bytes(Index rows, Index cols) { return rows * (cols + Index{sizeof(float)}); }
    static Index group(Index cols) { return cols; }
    static View view(std::byte* memory, Index rows, Index cols) {
        return {reinterpret_cast<float*>(memory), reinterpret_cast<std::int8_t*>(memory + rows * sizeof(float)), cols};
    }
};

/// Encodes the last rows of a matrix of more than 2³² elements, of which no other page is ever touched.
template <StoragePolicy S>
void check_far_rows() {
    constexpr Index rows = (Index{1} << 20) + 8;
    constexpr Index cols = 4096;
    constexpr Index far_rows = 4;  // one run of nested scales
    const auto unmap = [](std::byte* memory) { ::munmap(memory, S::bytes(rows, cols)); };
    void* const mapped = ::mmap(nullptr, S::bytes(rows, cols), PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(mapped != MAP_FAILED);
    const std::unique_ptr<std::byte, decltype(unmap)> memory{static_cast<std::byte*>(mapped), unmap};

    Cpu<> cpu;
    Rng rng{4};
    const Tensor<> values = randn(cpu, {far_rows, cols}, rng);
    const auto view = S::view(memory.get(), rows, cols);
    const Index first = (rows - far_rows) * cols;
    if constexpr (NestedStorage<S>) {
        float scales[S::scale_run];
        for (Index i = 0; i < S::scale_run; ++i)
            scales[i] = view.encode(first + 64 * i, 64, values.view().data + 64 * i);
        view.encode_scales(first / 64, S::scale_run, scales, 0);
    } else {
        cpu.encode<S>(view, S::group(cols), first, values.size(), values.view().data, nullptr);
    }

    const Tensor<> decoded{cpu, values.shape()};
    const Token ids[]{rows - 4, rows - 3, rows - 2, rows - 1};
    cpu.decode(decoded.write(), Cpu<>::codec<S>(memory.get(), rows, cols), ids);
    CHECK(relative_error(decoded, values) < 0.1);
}

}  // namespace

TEST_CASE("a user's own storage serves a layer, forward and backward") {
    Cpu<> cpu;
    Rng rng{1};
    const Tensor<> w = randn(cpu, {601, 1003}, rng);  // more than one piece, and no whole number of them
    const Linear<RowInt8> layer{w};
    CHECK(layer.weight.bytes() == 601 * 1007);
    CHECK(relative_error(layer.weight.decode(), w) < 0.01);

    const Tensor<> x = parameter(randn(cpu, {9, 1003}, rng));
    const Tensor<> twin = parameter(x);
    const Tensor<> y = layer(x);
    const Tensor<> expected = linear(twin, layer.weight.decode());
    CHECK(relative_error(y, expected) < 1e-5);
    sum(y * y + expected * expected).backward();
    CHECK(relative_error(x.grad(), twin.grad()) < 1e-5);
}

TEST_CASE("offsets past 2^31 and 2^32 elements are right") {
    check_far_rows<NF4>();
    check_far_rows<DenseOf<bf16>>();
}

TEST_CASE("a weight from a strided view equals one from its packed copy") {
    Cpu<> cpu;
    Rng rng{1};
    const Tensor<> part = slice(randn(cpu, {9, 100}, rng), Axis::cols, 3, 71);
    CHECK(numbers(Weight{part, NF4{}}.decode()) == numbers(Weight{copy_as<float>(part), NF4{}}.decode()));
}

TEST_CASE("a weight refuses what is no matrix, and pieces that are not as it asked") {
    Cpu<> cpu;
    CHECK_FAILS((Weight{zeros(cpu, {4}), NF4{}}), "matrix", "[4]");
    CHECK_FAILS((Weight{zeros(cpu, {0, 4}), NF4{}}), "matrix", "[0, 4]");
    for (const Tensor<>& piece : {zeros(cpu, {5}), slice(zeros(cpu, {2, 9}), Axis::cols, 0, 3)}) {
        CHECK_FAILS((Weight{cpu, {2, 3}, NF4{}, false, [&](Index, Index) { return piece; }}), "piece", "6");
    }
}

}  // namespace graft::test
