#include <functional>
#include <vector>

#include <doctest/doctest.h>

#include "adapters/network.hpp"
#include "support/errors.hpp"

namespace graft::test {

TEST_CASE("recomputing gives the same gradients bit for bit, with dropout and behind a frozen embedding") {
    Cpu<> cpu;
    Rng rng{1};
    SmallNetwork network{cpu, rng};
    attach(network, {.rank = 3, .alpha = 5, .dropout = 0.3, .method = Method::dora}, {}, rng);
    nudge_all(network, rng);
    const std::vector<Token> ids{3, 16, 0, 3, 9};

    const auto plain = [&](const Tensor<>& x) { return network.blocks[1](network.blocks[0](x)); };
    const auto each_block = [&](const Tensor<>& x) {
        return recompute(std::cref(network.blocks[1]), recompute(std::cref(network.blocks[0]), x));
    };
    const auto gradients = [&](auto blocks) {
        return gradients_of(network, [&] {
            // The ids are gone before the backward pass, which must draw the same masks all the same.
            const ModeScope scope =
                with_row_ids(upload(cpu, {5, 1}, std::vector<RowId>{{2, 0}, {2, 1}, {7, 0}, {7, 1}, {7, 2}}));
            return cross_entropy(network.head(blocks(network.embed(ids))), ids);
        });
    };
    const Numbers expected = gradients(plain);
    for (const Tensor<>& tensor : parameters(network)) CHECK(sum(tensor.grad() * tensor.grad()).item() > 0);
    CHECK(gradients(each_block) == expected);
    CHECK(gradients([&](const Tensor<>& x) { return recompute(each_block, x); }) == expected);

    const Tensor<> x = randn(cpu, {64, SmallNetwork::width}, rng);
    const Index live = cpu.memory().live;
    const Tensor<> y = recompute(plain, x);
    CHECK(cpu.memory().live - live == y.size() * Index{sizeof(float)});
}

TEST_CASE("recomputing refuses a layer that has changed since the forward pass") {
    Cpu<> cpu;
    Rng rng{1};
    AnyLinear layer{Linear<AnyStorage>{randn(cpu, {4, 4}, rng)}, {.rank = 2}, rng};
    const auto forward = [&] { return sum(recompute(std::cref(layer), randn(cpu, {3, 4}, rng))); };
    Tensor<> loss = forward();
    SUBCASE("by another adapter") { layer.attach({}, rng); }
    SUBCASE("by a merge") { layer.merge(); }
    SUBCASE("by an unmerge") {
        layer.merge();
        loss = forward();
        layer.unmerge();
    }
    CHECK_FAILS(loss.backward(), "changed since");
}

}  // namespace graft::test
