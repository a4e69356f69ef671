// An optimizer step. All that varies from step to step is in UpdateState, in the backend's memory, so that the
// host never waits on a step and a device can replay one.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>

#include <graft/kernels/common/scalar.hpp>

namespace graft {

/// The factor on the learning rate: a linear rise over `warmup` steps, then a decay that reaches 0 at `steps`.
struct Schedule {
    enum class Decay { constant, linear, cosine };
    Decay decay = Decay::constant;
    Index warmup = 0;
    Index steps = 0;

    /// As in transformers, the first step of a warm-up has the factor 0.
    GRAFT_HOST_DEVICE double factor(Index steps_done) const {
        if (steps_done < warmup) return static_cast<double>(steps_done) / warmup;
        if (decay == Decay::constant) return 1;
        if (steps_done >= steps) return 0;
        const double progress = static_cast<double>(steps_done - warmup) / (steps - warmup);
        return decay == Decay::linear ? 1 - progress : (1 + std::cos(3.141592653589793 * progress)) / 2;
    }
};

struct UpdateState {
    double peak_lr = 0;
    Index steps = 0;    // skipped ones included
    Index skipped = 0;  // steps whose gradient was not finite, and which changed nothing
    Index skipped_in_a_row = 0;
    double gradient_norm = 0;   // of the latest step, before clipping
    double lr = 0;              // of the latest step
    double gradient_scale = 1;  // what clipping multiplied that step's gradient by

    /// Starts a step. A `clip` of 0 clips nothing.
    GRAFT_HOST_DEVICE void advance(double sum_of_squares, double clip, const Schedule& schedule) {
        gradient_norm = std::sqrt(sum_of_squares);
        lr = peak_lr * schedule.factor(steps++);
        gradient_scale = clip > 0 && gradient_norm + 1e-6 > clip ? clip / (gradient_norm + 1e-6) : 1;
        const bool finite = std::isfinite(gradient_norm);
        skipped += finite ? 0 : 1;
        skipped_in_a_row = finite ? 0 : skipped_in_a_row + 1;
    }

    GRAFT_HOST_DEVICE bool applies() const { return skipped_in_a_row == 0; }
};

/// How one parameter's update differs from the others'.
struct Tuning {
    bool weight_decay = true;
    float rate = 1;  // a factor on the learning rate
};

/// A short run of one parameter, and where its gradient and moments lie in the optimizer's flat buffers.
template <std::floating_point T>
struct Segment {
    static constexpr Index max_size = 8192;

    T* values;
    Index offset;
    std::int32_t size;
    Tuning tuning;
};

/// rule.at<T>(state, tuning) gives the function (parameter, gradient, moments) -> new parameter for one step.
template <class R>
concept UpdateRule = requires(const R rule, UpdateState state, float value, float* moments) {
    { R::moments } -> std::convertible_to<int>;
    { rule.template at<float>(state, Tuning{})(value, value, moments) } -> std::same_as<float>;
};

namespace kernels {

/// θ ← θ(1 − lr·λ) − lr·m̂ / (√v̂ + ε)
struct AdamWRule {
    static constexpr int moments = 2;
    double beta1, beta2, epsilon, weight_decay;

    template <std::floating_point T>
    struct Step {
        T keep, rate1, rate2, step_size, unbias, epsilon;

        template <Lanes V>
        GRAFT_HOST_DEVICE V operator()(V parameter, V gradient, V* moment) const {
            moment[0] = moment[0] + V(rate1) * (gradient - moment[0]);
            moment[1] = moment[1] + V(rate2) * (gradient * gradient - moment[1]);
            return V(keep) * parameter - V(step_size) * moment[0] / (sqrt(moment[1]) * V(unbias) + V(epsilon));
        }
    };

    template <std::floating_point T>
    GRAFT_HOST_DEVICE Step<T> at(const UpdateState& state, Tuning tuning) const {
        const auto applied = static_cast<double>(state.steps - state.skipped);
        const double lr = state.lr * tuning.rate;
        return {T(tuning.weight_decay ? 1 - lr * weight_decay : 1),
                T(1 - beta1),
                T(1 - beta2),
                T(lr / (1 - std::pow(beta1, applied))),
                T(1 / std::sqrt(1 - std::pow(beta2, applied))),
                T(epsilon)};
    }
};

/// v ← μv + g + λθ, then θ ← θ − lr·v
struct SgdRule {
    static constexpr int moments = 1;
    double momentum, weight_decay;

    template <std::floating_point T>
    struct Step {
        T lr, momentum, decay;

        template <Lanes V>
        GRAFT_HOST_DEVICE V operator()(V parameter, V gradient, V* velocity) const {
            *velocity = V(momentum) * *velocity + gradient + V(decay) * parameter;
            return parameter - V(lr) * *velocity;
        }
    };

    template <std::floating_point T>
    GRAFT_HOST_DEVICE Step<T> at(const UpdateState& state, Tuning tuning) const {
        return {T(state.lr * tuning.rate), T(momentum), T(tuning.weight_decay ? weight_decay : 0)};
    }
};

}  // namespace kernels
}  // namespace graft
