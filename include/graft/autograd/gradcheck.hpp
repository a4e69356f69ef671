#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <graft/autograd/create.hpp>

namespace graft {

struct GradcheckOptions {
    /// Suits Cpu<double>; in float, take about 1e-2.
    double step = 1e-6;
    /// How many elements of each parameter are moved, spread evenly over it.
    Index probes = 32;
};

/// Compares the gradients of `function()`, which may return any shape, with central differences.
/// Returns the largest error over the parameters, each as a relative norm. Their values are left as they were, and
/// their gradients are overwritten.
template <Backend B, Real T, std::invocable Function>
double gradcheck(Function function, const std::vector<Tensor<B, T>>& parameters, GradcheckOptions options = {}) {
    require(!parameters.empty() && options.probes > 0, "gradcheck: needs at least one parameter and one probe");
    B& backend = parameters.front().backend();
    for (const Tensor<B, T>& parameter : parameters) {
        if (parameter.grad()) backend.zero(parameter.grad().write());
    }

    // Random weights on the result leave no part of its Jacobian unseen.
    const auto result = function();
    Rng rng;
    const auto direction = randn<typename decltype(result)::Value>(backend, result.shape(), rng);
    const auto weights = direction.to_vector();
    result.backward(direction);
    const auto weighted_result = [&] {
        const auto values = function().to_vector();
        double total = 0;
        for (std::size_t i = 0; i < values.size(); ++i) total += static_cast<double>(values[i]) * weights[i];
        return total;
    };

    double worst = 0;
    for (const Tensor<B, T>& parameter : parameters) {
        std::vector<T> values = parameter.to_vector();
        const std::vector<T> given = parameter.grad() ? parameter.grad().to_vector() : std::vector<T>(values.size());
        const Index probes = std::min(options.probes, parameter.size());
        double error = 0;
        double size = 0;
        for (Index probe = 0; probe < probes; ++probe) {
            const Index i = probe * (parameter.size() - 1) / std::max<Index>(probes - 1, 1);
            const auto moved_by = [&, original = values[i]](double step) {
                values[i] = static_cast<T>(original + step);
                parameter.assign(values);
                values[i] = original;
                return weighted_result();
            };
            const double slope = (moved_by(options.step) - moved_by(-options.step)) / (2 * options.step);
            error = std::hypot(error, slope - given[i]);
            size = std::hypot(size, std::max(std::abs(slope), std::abs(static_cast<double>(given[i]))));
        }
        parameter.assign(values);
        const double relative = error == 0 ? 0 : error / size;
        if (std::isnan(relative)) return relative;
        worst = std::max(worst, relative);
    }
    return worst;
}

}  // namespace graft
