#include <algorithm>
#include <array>
#include <concepts>
#include <vector>

#include <doctest/doctest.h>

#include <graft/autograd/borrow.hpp>
#include <graft/autograd/create.hpp>
#include <graft/backend/cpu.hpp>
#include <graft/backend/cuda_bounds.hpp>

namespace graft::test {
namespace {

using gpu::WeightBounds;

WeightBounds::Place place_of(WeightBounds& bounds, const std::same_as<Weight<Cpu<>>> auto&... weights) {
    return bounds.find(std::array{Cpu<>::Part{.weight = weights.codec(), .stamp = weights.stamp()}...});
}

}  // namespace

TEST_CASE("a bound is remembered only for the very same weights and values") {
    Cpu<> cpu;
    WeightBounds bounds{cpu};
    const Tensor<Cpu<>> values = zeros(cpu, {4, 8});
    const auto top = weight_in_place(values.detached_slice(Axis::rows, 0, 2));
    const auto bottom = weight_in_place(values.detached_slice(Axis::rows, 2, 2));
    const auto whole = weight_in_place(values);

    std::vector<float*> places;
    const auto check_is_new = [&](const auto&... weights) {
        const WeightBounds::Place first = place_of(bounds, weights...);
        CHECK(!first.known);
        CHECK(std::ranges::count(places, first.largest) == 0);
        places.push_back(first.largest);
        const WeightBounds::Place again = place_of(bounds, weights...);
        CHECK(again.known);
        CHECK(again.largest == first.largest);
    };
    check_is_new(top);
    check_is_new(bottom);
    check_is_new(whole);
    check_is_new(top, bottom);
    values.write();
    check_is_new(top);

    const auto check_is_forgotten = [&](const auto&... weights) {
        CHECK(std::ranges::count(places, place_of(bounds, weights...).largest) == 0);
        CHECK(!place_of(bounds, weights...).known);
    };
    check_is_forgotten(top, bottom, top, bottom);
    lend(values);
    check_is_forgotten(top);
}

TEST_CASE("once its room is full, further bounds are found again and the earlier ones stay") {
    Cpu<> cpu;
    WeightBounds bounds{cpu};
    const Weight<Cpu<>> first = weight_in_place(zeros(cpu, {1, 8}));
    const float* const kept = place_of(bounds, first).largest;

    const Tensor<Cpu<>> values = zeros(cpu, {1, 8});
    const Weight<Cpu<>> changing = weight_in_place(values);
    for (Index i = 0; i < WeightBounds::capacity; ++i) {
        values.write();
        *place_of(bounds, changing).largest = 1;
    }
    CHECK(!place_of(bounds, changing).known);
    CHECK(place_of(bounds, changing).largest == kept + WeightBounds::capacity);
    CHECK(place_of(bounds, first).known);
}

}  // namespace graft::test
