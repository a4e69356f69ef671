#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"

namespace graft::test {

TEST_CASE("NF4 and FP4 have bitsandbytes' published errors and size") {
    Cpu<> cpu;
    Rng rng{0};
    const Tensor<> values = randn(cpu, {1024, 1024}, rng);
    const auto mean_error = [&](const Weight<Cpu<>>& weight) {
        double total = 0;
        for (const double error : numbers(weight.decode() - values)) total += std::abs(error);
        return total / values.size();
    };
    CHECK(std::abs(mean_error({values, FourBit<NormalFloat4, 64, Scales::f32>{}}) - 0.0728) < 2e-4);
    CHECK(std::abs(mean_error({values, FourBit<Float4, 64, Scales::f32>{}}) - 0.0965) < 2e-4);

    const Weight nested{values, NF4{}};
    CHECK(std::abs(mean_error(nested) - 0.0728) < 3e-4);
    CHECK(std::abs(8.0 * nested.bytes() / values.size() - 4.127) < 5e-4);
}

TEST_CASE("codes are laid out and rounded as in bitsandbytes") {
    const float tie = NormalFloat4::book().values[8] / 2;
    const float values[]{-2, 2, 0, 2 * tie, 1};
    std::uint8_t codes[3]{};
    float scale = 0;
    FourBit<NormalFloat4, 64, Scales::f32>::View{codes, &scale, nullptr}.encode(0, 5, values);
    CHECK(scale == 2);
    CHECK(std::vector<int>(codes, codes + 3) == std::vector{0x0f, 0x77, 0xc7});

    const auto& map = DynamicFloat8::book().values;
    CHECK(std::ranges::is_sorted(map));
    CHECK(map[0] == -0.99296875F);
    CHECK(map[127] == 0);
    CHECK(map[255] == 1);
}

TEST_CASE("zeros stay zero, and a value that is not finite is not hidden") {
    Cpu<> cpu;
    for (const auto kind : {AnyStorage::Kind::nf4, AnyStorage::Kind::fp4}) {
        const auto stored = [&](const Tensor<>& values) { return numbers(Weight{values, AnyStorage{kind}}.decode()); };
        CHECK(stored(zeros(cpu, {2, 70})) == Numbers(140));
        CHECK(stored(tabulate(cpu, {2, 64}, [](Index i) { return i < 64 ? 0 : 5; }))[3] == 0);
        CHECK(all_finite(stored(full(cpu, {2, 70}, 1e-42))));
        for (const double bad : {not_a_number, infinity})
            CHECK(!std::isfinite(stored(tensor(cpu, {1, 3}, {1, bad, 2}))[1]));
    }
}

namespace {

/// `values` through a storage and back, with NaNs around the input and guard bytes around the stored bits.
template <StoragePolicy S>
std::vector<float> round_trip(Cpu<>& cpu, const std::vector<float>& values, std::byte guard) {
    constexpr Index margin = 64;
    const Index size = std::ssize(values);
    std::vector<float> source(size + 2 * margin, NAN);
    std::ranges::copy(values, source.begin() + margin);
    std::vector<std::byte> memory(S::bytes(1, size) + 2 * margin, guard);
    std::vector<float> scales(ceil_div(size, S::group(size)));

    const auto view = S::view(memory.data() + margin, 1, size);
    cpu.encode<S>(view, S::group(size), 0, size, source.data() + margin, scales.data());
    if constexpr (NestedStorage<S>) cpu.encode_scales<S>(view, scales.data(), std::ssize(scales));
    CHECK(std::count(memory.begin(), memory.begin() + margin, guard) == margin);
    CHECK(std::count(memory.end() - margin, memory.end(), guard) == margin);

    std::vector<float> decoded(size + margin, 7);
    cpu.decode({decoded.data(), 1, size, size}, Cpu<>::codec<S>(memory.data() + margin, 1, size), nullptr);
    CHECK(std::count(decoded.begin() + size, decoded.end(), 7) == margin);
    decoded.resize(size);
    return decoded;
}

using RoundTrip = std::vector<float> (*)(Cpu<>&, const std::vector<float>&, std::byte);

/// Compares with the definition: each value is the nearest code times its block's largest magnitude.
void check_lengths(RoundTrip through, const Codebook<16>& book, Index block, double tolerance) {
    Cpu<> cpu;
    Rng rng{2};
    for (const Index size : {Index{1}, Index{7}, block - 1, block, block + 1, 3 * block + 5, 256 * block + 1}) {
        INFO("block ", block, ", length ", size);
        std::vector<float> values(size);
        for (float& value : values) value = static_cast<float>(rng.uniform(-3, 3));
        Numbers expected;
        for (Index first = 0; first < size; first += block) {
            const auto run = std::span{values}.subspan(first, std::min(block, size - first));
            const float largest = std::abs(std::ranges::max(run, {}, [](float value) { return std::abs(value); }));
            for (const float value : run) {
                const auto distance = [scaled = value * (1 / largest)](double code) { return std::abs(code - scaled); };
                expected.push_back(std::ranges::min(book.values, {}, distance) * largest);
            }
        }
        const std::vector<float> decoded = through(cpu, values, std::byte{0xff});
        CHECK(relative_error({decoded.begin(), decoded.end()}, expected) < tolerance);
        CHECK(decoded == through(cpu, values, std::byte{0x11}));
    }
}

template <FourBitCodes Codes, int... Block>
void check_blocks(std::integer_sequence<int, Block...>) {
    // Among a million values, one may lie within rounding of a tie.
    (check_lengths(round_trip<FourBit<Codes, Block, Scales::f32>>, Codes::book(), Block, 5e-4), ...);
    (check_lengths(round_trip<FourBit<Codes, Block>>, Codes::book(), Block, 1e-2), ...);
}

}  // namespace

TEST_CASE("the last block is encoded from its own values alone") {
    constexpr std::integer_sequence<int, 32, 64, 128, 256, 512, 1024, 2048, 4096> blocks;
    check_blocks<NormalFloat4>(blocks);
    check_blocks<Float4>(blocks);

    Cpu<> cpu;
    for (const Index size : {1, 63, 64, 65, 197}) {
        std::vector<float> values(size);
        for (Index i = 0; i < size; ++i) values[i] = static_cast<float>(i) - 99;
        CHECK(round_trip<DenseOf<float>>(cpu, values, std::byte{0xff}) == values);
        CHECK(round_trip<DenseOf<bf16>>(cpu, values, std::byte{0xff}) == values);
    }
}

}  // namespace graft::test
