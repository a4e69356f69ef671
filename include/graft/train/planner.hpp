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
    /// The peak with the gaps between blocks: what to reserve() on the real backend, and what the system will see.
    Index pool = 0;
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

    /// The plan that needs least: one example at a time, with every block recomputed.
    MemoryPlan leanest() const {
        DeviceOf<M> dry{job_.target};
        return {length(), count_blocks(job_.build(dry))};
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

    std::optional<Forecast> fewest_recomputed(Index examples, Index blocks, Index budget) const {
        const auto attempt = [&](Index recomputed) -> std::optional<Forecast> {
            const Forecast result = simulate({examples * length(), recomputed}, trial_size(examples));
            return result.pool <= budget ? std::optional{result} : std::nullopt;
        };
        if (auto plain = attempt(0)) return plain;
        std::optional<Forecast> fitting = attempt(blocks);
        for (Index too_few = 0; fitting && too_few + 1 < fitting->plan.recomputed_blocks;) {
            const Index middle = (too_few + fitting->plan.recomputed_blocks) / 2;
            if (auto result = attempt(middle)) {
                fitting = result;
            } else {
                too_few = middle;
            }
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
        recompute_blocks(model, plan.recomputed_blocks);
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
        result.pool = dry.memory().touched;
        result.workspace = dry.peak_workspace();
        result.activations = result.peak - counted - result.workspace;
        return result;
    }

    Job<M> job_;
};

}  // namespace graft
