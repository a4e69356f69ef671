// The planner, for whichever model and device the flags name.
#pragma once

#include <memory>
#include <optional>

#include <graft/train/planner.hpp>

#include "engine.hpp"

namespace graft::cli {

struct PlannedJob {
    EngineOptions engine;
    bool on_gpu = false;
    std::string adapter;  // to be trained further, if not empty
    TrainedParts trained;
    TrainerOptions options;
    Index longest = 0;
    Index examples_per_step = 0;
};

class Forecaster {
public:
    virtual ~Forecaster() = default;

    virtual Forecast forecast(const MemoryPlan& plan) const = 0;
    virtual MemoryPlan leanest() const = 0;
    virtual std::optional<MemoryPlan> fit(Index pool_bytes) const = 0;
    /// The bytes of the largest trained tensor, which passes through the host when it is made or saved.
    virtual Index largest_trained() const = 0;
    /// Those of all trained tensors, and so of the gradients that processes exchange.
    virtual Index all_trained() const = 0;
};

std::unique_ptr<Forecaster> make_forecaster(const PlannedJob& job);

}  // namespace graft::cli
