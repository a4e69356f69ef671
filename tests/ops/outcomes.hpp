// Running the catalogue on one backend, and comparing two such runs. Outcomes are plain numbers, so the two backends
// need not be compiled in one file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "ops/catalogue.hpp"

namespace graft::test {

struct Outcome {
    std::string name;
    Numbers values;
    std::map<std::string, Numbers> gradients;  // of each trained input, for a fixed gradient of the result
};

template <Backend B>
Outcome outcome_of(const std::string& name, const WideTensor<B>& result, const Inputs<B>& in) {
    Outcome outcome{name, numbers(result), {}};
    if (!result.requires_grad()) return outcome;
    Rng rng{3};
    result.backward(tabulate<typename B::Accum>(in.backend(), result.shape(),
                                                [&](Index) { return bf16{static_cast<float>(rng.uniform(-1, 1))}; }));
    for (const auto& [input, tensor] : in.tensors()) {
        if (tensor.is_parameter() && tensor.grad()) outcome.gradients[input] = numbers(tensor.grad());
    }
    return outcome;
}

template <Backend B, class Op>
WideTensor<B> run_case(const Op& op, Inputs<B>& in) {
    // An op with nothing to do returns its input, and a backward pass cannot start from a parameter.
    return 1.0 * cast<typename B::Accum>(in.spaced(op(in)));
}

template <Backend B>
std::vector<Outcome> run_catalogue(B& backend, Spacing spacing) {
    std::vector<Outcome> outcomes;
    for_each_case([&](const std::string& name, const auto& op) {
        Inputs<B> in{backend, spacing};
        outcomes.push_back(outcome_of(name, run_case(op, in), in));
    });
    return outcomes;
}

/// The catalogue on Cpu<double> with one thread. It is defined in ops/reference.cpp.
const std::vector<Outcome>& reference_outcomes();

/// Checks every value and gradient of a backend against the reference, each as a relative norm.
template <Backend B>
void check_against_reference(B& backend, Spacing spacing, double tolerance) {
    const std::vector<Outcome> outcomes = run_catalogue(backend, spacing);
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
        const Outcome& expected = reference_outcomes()[i];
        INFO(expected.name);
        CHECK(relative_error(outcomes[i].values, expected.values) < tolerance);
        REQUIRE(outcomes[i].gradients.size() == expected.gradients.size());
        for (const auto& gradient : expected.gradients) {
            INFO("the gradient of ", gradient.first);
            CHECK(relative_error(outcomes[i].gradients.at(gradient.first), gradient.second) < tolerance);
        }
    }
}

}  // namespace graft::test
