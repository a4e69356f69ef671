#include <graft/models/transfer.hpp>

#include "models/tiny.hpp"
#include "support/errors.hpp"

namespace graft::test {

TEST_CASE("a model goes to another backend and back unchanged") {
    for (const TinyCase& each : adapted_cases) {
        INFO(each.name());
        Cpu<> cpu;
        Cpu<double> wide;
        const AnyDecoder model = each.load(cpu);
        const Index bytes = cpu.memory().live;
        const auto moved = to(wide, model);
        CHECK(relative_distance(tiny_logits(moved), recorded(each.name() + ".logits")) < 1e-5);
        CHECK(count_parameters(moved).frozen == count_parameters(model).frozen);

        Cpu<> other;
        const AnyDecoder back = to(other, moved);
        CHECK(other.memory().live == bytes);
        CHECK(trained_values(back) == trained_values(model));
        CHECK(tiny_logits(back) == tiny_logits(model));
    }
}

TEST_CASE("layers go to another backend") {
    Cpu<> cpu;
    Cpu<double> wide;
    Rng rng;
    const Tensor<> w = randn(cpu, {37, 29}, rng);
    const Tensor<> x = randn(cpu, {5, 29}, rng);
    Adapted<Linear<NF4>, DoRA<3>> layer{Linear<NF4>{w, randn(cpu, {37}, rng)}, {.alpha = 5}, rng};
    disturb(layer, rng);

    const Adapted<Linear<NF4, Cpu<double>>, DoRA<3>> moved = to(wide, layer);
    CHECK(relative_distance(moved(to(wide, x)).to_vector(), layer(x).to_vector()) < 1e-6);
    CHECK(to(cpu, moved).base().weight.decode().to_vector() == layer.base().weight.decode().to_vector());
    CHECK(to(cpu, to(wide, Embedding<>{w})).weight.decode().to_vector() == w.to_vector());

    const Norm<> norm{parameter(randn(cpu, {29}, rng))};
    CHECK(relative_distance(to(wide, norm)(to(wide, x)).to_vector(), norm(x).to_vector()) < 1e-6);
    CHECK(to(wide, norm).weight.is_parameter());

    layer.merge();
    CHECK_FAILS(to(wide, layer), "merged");
}

}  // namespace graft::test
