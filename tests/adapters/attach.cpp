#include <doctest/doctest.h>

#include "adapters/network.hpp"
#include "support/errors.hpp"

namespace graft::test {
namespace {

struct TwoMethods {
    Adapted<Linear<NF4>, LoRA<4>> first;
    Adapted<Linear<NF4>, DoRA<4>> second;

    void visit(auto&& member) {
        member("first", first);
        member("second", second);
    }
};

}  // namespace

TEST_CASE("targets choose layers by PEFT's rule") {
    Cpu<> cpu;
    Rng rng{1};
    const auto attached = [&](const std::vector<std::string>& targets) {
        SmallNetwork network{cpu, rng};
        return attach(network, {.rank = 2}, targets, rng);
    };
    CHECK(attached({}) == 6);
    CHECK(attached({"up_proj", "1.up_proj"}) == 2);
    CHECK(attached({"blocks.0.down_proj", "embed", "lm_head"}) == 3);
    for (const char* mistyped : {"proj", "upproj", "", ".up_proj", "norm", "2.up_proj"}) {
        CHECK_FAILS(attached({"gate_proj", mistyped}), message("'", mistyped, "'"),
                    "down_proj, embed, gate_proj, lm_head, up_proj");
    }
}

TEST_CASE("an attach that fails changes no layer") {
    Cpu<> cpu;
    Rng rng{1};
    SmallNetwork network{cpu, rng};
    CHECK_FAILS(attach(network, {}, {"up_proj", "typo"}, rng), "typo");
    CHECK(parameters(network).empty());
    attach(network, {}, {"1.up_proj"}, rng);
    CHECK_FAILS(attach(network, {}, {}, rng), "blocks.1.up_proj", "already");
    CHECK(parameters(network).size() == 2);

    const Weight weight{zeros(cpu, {3, 3}), NF4{}};
    TwoMethods mixed{decltype(TwoMethods::first){weight}, decltype(TwoMethods::second){weight}};
    CHECK_FAILS(attach(mixed, {.method = Method::lora}, {}, rng), "DoRA, not LoRA");
    CHECK(parameters(mixed).empty());
}

TEST_CASE("an adapter's first values and masks depend on its path, and not on which others are attached") {
    Cpu<> cpu;
    SmallNetwork all{cpu, Rng{1}};
    SmallNetwork one{cpu, Rng{1}};
    Rng rng{2};
    Rng same = rng;
    attach(all, {}, {}, rng);
    attach(one, {}, {"1.up_proj"}, same);
    const LowRank<Cpu<>>& term = all.blocks[1].up_proj.adapter().low_rank();
    const LowRank<Cpu<>>& twin = one.blocks[1].up_proj.adapter().low_rank();
    const LowRank<Cpu<>>& neighbour = all.blocks[1].gate_proj.adapter().low_rank();
    CHECK(numbers(term.a) == numbers(twin.a));
    CHECK(term.dropout.stream == twin.dropout.stream);
    CHECK(numbers(term.a) != numbers(neighbour.a));
    CHECK(term.dropout.stream != neighbour.dropout.stream);
}

}  // namespace graft::test
