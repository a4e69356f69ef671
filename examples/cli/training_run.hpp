// The loop of steps. It touches no file of --out itself: a RunWriter does, which only one process has.
#pragma once

#include <algorithm>
#include <optional>

#include <graft/train/data_order.hpp>

#include "dataset.hpp"
#include "memory.hpp"
#include "run_writer.hpp"

namespace graft::cli {

struct TrainingData {
    Dataset training;
    Dataset held_out;

    StepBounds bounds() const {
        return {std::max(training.size(), held_out.size()), std::max(training.longest(), held_out.longest())};
    }
};

TrainingData read_training_data(const Settings& settings, ModelFiles& model, Console& console);

class TrainingRun {
public:
    TrainingRun(const Settings& settings, const TrainingData& data, const RunStatus& start, Console& console);

    Index steps() const { return steps_; }
    const RunStatus& status() const { return status_; }
    bool must_stop() const;

    /// Returns early, between two steps, upon a StopRequest.
    void take_steps(Engine& engine, RunWriter* writer);

    /// Nothing if there is no held-out data, or upon a StopRequest.
    std::optional<Evaluation> evaluate(const Engine& engine, RunWriter* writer);

private:
    StepReport take_step(Engine& engine);
    bool evaluation_is_due() const;

    const Settings& settings_;
    const TrainingData& data_;
    Console& console_;
    DataOrder order_;
    Index steps_;
    RunStatus status_;
};

}  // namespace graft::cli
