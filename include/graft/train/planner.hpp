// Predicts what a training job will use, and finds the fastest way to fit it, by running it on the Dry backend.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <graft/backend/dry.hpp>
#include <graft/train/memory_plan.hpp>
#include <graft/train/trainer.hpp>

namespace graft {

struct Forecast {
    MemoryPlan plan;
    ParameterCount parameters;
    double flops = 0;  // of one step

    // In bytes. The five parts add up to the allocator's peak.
    Index weights = 0;
    Index adapters = 0;   // with whatever making other weights trainable adds
    Index optimizer = 0;  // gradients and moments
    Index activations = 0;
    Index workspace = 0;
    Index peak = 0;
    /// The peak with the gaps between blocks, and an allowance for more: what to reserve() on the real backend.
    Index pool = 0;
    /// The host's memory that is pinned for offloaded inputs.
    Index host = 0;
};

/// A training job at its worst. M is the model's type on a Dry backend.
template <Trainable M>
struct Job {
    DryTarget target;
    std::function<M(DeviceOf<M>&)> build;  // from a config and NoWeights
    std::function<void(M&)> adapt;         // attaches and unfreezes
    TrainerOptions options;
    Example longest;  // with every token that could be a target as one
    Index examples_per_step = 1;
};

template <Trainable M>
class Planner {
public:
    explicit Planner(Job<M> job) : job_(std::move(job)) {
        require(job_.longest.targets() > 0 && job_.examples_per_step > 0, "a job needs an example with a target");
    }

    Forecast forecast(const MemoryPlan& plan = {}) const { return simulate(plan, job_.examples_per_step); }

    /// The plan that needs least: one example at a time, with every block recomputed, and offloaded if it can be.
    MemoryPlan leanest() const {
        DeviceOf<M> dry{job_.target};
        const Index blocks = count_blocks(job_.build(dry));
        return {length(), blocks, job_.target.offloads ? blocks : 0};
    }

    /// The fastest plan whose pool is at most `budget` bytes, if there is one.
    std::optional<MemoryPlan> fit(Index budget) const {
        const Index blocks = leanest().recomputed_blocks;
        std::optional<MemoryPlan> best;
        double least_cost = 0;
        for (Index examples = std::min(job_.options.batch, job_.examples_per_step);; examples = ceil_div(examples, 2)) {
            if (const auto found = fewest_recomputed(examples, blocks, budget)) {
                const double cost = found->flops / trial_size(examples) *
                                    (1 + static_cast<double>(job_.target.pass_overhead_rows) / found->plan.max_tokens);
                if (!best || cost < least_cost) std::tie(best, least_cost) = std::pair{found->plan, cost};
                if (found->plan.recomputed_blocks == 0) break;  // smaller batches could only be slower
            }
            if (examples == 1) break;
        }
        return best;
    }

private:
    Index length() const { return std::ssize(job_.longest.input_ids); }

    /// A third batch meets the memory that the second did.
    Index trial_size(Index examples_at_once) const { return std::min(2 * examples_at_once, job_.examples_per_step); }

    /// Recomputes as few blocks as will fit. Only if all are too few does it offload, again as few as will fit.
    std::optional<Forecast> fewest_recomputed(Index examples, Index blocks, Index budget) const {
        // A unit of effort recomputes one more block or, once all are, offloads one more.
        const auto attempt = [&](Index effort) -> std::optional<Forecast> {
            const MemoryPlan plan{examples * length(), std::min(effort, blocks), std::max<Index>(effort - blocks, 0)};
            const Forecast result = simulate(plan, trial_size(examples));
            return result.pool <= budget ? std::optional{result} : std::nullopt;
        };
        if (auto plain = attempt(0)) return plain;
        Index too_little = 0;
        Index enough = blocks;
        std::optional<Forecast> fitting = attempt(enough);
        if (!fitting && job_.target.offloads) {
            too_little = std::exchange(enough, 2 * blocks);
            fitting = attempt(enough);
        }
        while (fitting && too_little + 1 < enough) {
            const Index middle = (too_little + enough) / 2;
            const auto result = attempt(middle);
            (result ? enough : too_little) = middle;
            if (result) fitting = result;
        }
        return fitting;
    }

    Forecast simulate(const MemoryPlan& plan, Index examples) const {
        DeviceOf<M> dry{job_.target};
        dry.reserve(Index{1} << 60);
        Index counted = 0;
        const auto added = [&] {
            const Index held = dry.memory().live - dry.kept_workspace();
            return held - std::exchange(counted, held);
        };

        Forecast result{.plan = plan, .parameters = {}};
        M model = job_.build(dry);
        result.weights = added();
        job_.adapt(model);
        result.adapters = added();
        result.parameters = count_parameters(model);
        follow_plan(model, {plan.max_tokens, plan.recomputed_blocks, job_.target.offloads ? plan.offloaded_blocks : 0});
        TrainerOptions options = job_.options;
        options.max_tokens = plan.max_tokens;
        Trainer trainer{model, options};
        result.optimizer = added();

        // Only from the second step on does DoRA compute norms, and is the workspace in place from the start.
        const std::vector<Example> step(examples, job_.longest);
        trainer.step(step);
        const double before = dry.flops();
        trainer.step(step);
        result.flops = dry.flops() - before;
        result.peak = dry.memory().peak;
        result.host = dry.host_link().host.use().reserved;
        result.workspace = dry.peak_workspace();
        result.activations = result.peak - counted - result.workspace;
        // The gaps shift in later steps, as small values that outlive a step move, and as lengths vary.
        result.pool = dry.memory().touched + (result.peak - counted) / 16;
        return result;
    }

    Job<M> job_;
};

}  // namespace graft
