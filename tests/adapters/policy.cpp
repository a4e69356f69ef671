// Adapters that graft does not know.
#include <doctest/doctest.h>

#include "adapters/fixtures.hpp"

namespace graft::test {
namespace {

/// IA³: a trained factor on each output.
struct OutputGain {
    struct Options {};

    template <Backend B>
    struct State {
        State(const Weight<B>& base, Options, Rng&) : factors(parameter(full(base.backend(), {base.outputs()}, 1))) {}
        WideTensor<B> gain(const Weight<B>&) const { return factors; }
        void visit(auto&& member) { member("factors", factors); }

        WideTensor<B> factors;
    };
};

/// A non-linear branch beside the base, which nothing could merge.
struct SideBranch {
    struct Options {};

    template <Backend B>
    struct State {
        State(const Weight<B>& base, Options, Rng&) : w(parameter(zeros(base.backend(), base.shape()))) {}
        Tensor<B> forward(const auto& base, const Tensor<B>& x) const {
            return base(x) + activate(linear(x, w), Activation::tanh);
        }
        void visit(auto&& member) { member("side", w); }

        WideTensor<B> w;
    };
};

template <class L>
concept Mergeable = requires(L layer) {
    layer.merge();
};

}  // namespace

TEST_CASE("a user's own adapters train, alone or beside graft's, and merge if they can") {
    Cpu<> cpu;
    Rng rng{1};
    const Tensor<> x = randn(cpu, {6, 11}, rng);
    const Linear<NF4> base{randn(cpu, {13, 11}, rng), randn(cpu, {13}, rng)};
    Adapted<Linear<NF4>, OutputGain> gained{base, {}, rng};
    const Adapted<Linear<NF4>, SideBranch> sided{base, {}, rng};
    const Adapted<Linear<NF4>, DoRA<4>> dora{base, {}, rng};
    static_assert(Mergeable<decltype(gained)> && !Mergeable<Adapted<Linear<NF4>, SideBranch>>);
    CHECK(relative_error(finish(project(x, gained, sided, dora)), concat(base(x), base(x), base(x))) < 1e-6);

    nudge_all(gained, rng);
    nudge_all(sided, rng);
    nudge_all(dora, rng);
    const auto fused = [&] { return finish(project(x, gained, base, dora)); };
    CHECK(relative_error(fused(), concat(gained(x), base(x), dora(x))) < 1e-6);
    CHECK(gradcheck(fused, parameters(gained), {.step = 1e-2}) < 1e-3);
    CHECK(gradcheck([&] { return finish(project(x, dora, sided)); }, parameters(sided), {.step = 1e-2}) < 1e-2);

    const Tensor<> live = gained(x);
    CHECK(relative_error(Linear<>{gained.merged_weight(), base.bias}(x), live) < 1e-6);
    gained.merge();
    CHECK(relative_error(gained(x), live) < 1e-6);
}

}  // namespace graft::test
