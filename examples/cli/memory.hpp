// --memory: finding the fastest way to run a job within it, before any weight is loaded.
#pragma once

#include <optional>
#include <string>

#include "forecaster.hpp"
#include "model_files.hpp"
#include "settings.hpp"

namespace graft::cli {

struct FittedJob {
    /// Of the fastest plan that fits, or else of the leanest.
    Forecast forecast{};
    bool fits = false;
    /// Nothing when planning for a GPU that is not here, without --memory.
    std::optional<Index> budget;
    /// What the system sees beyond the pool: the program and its data, or a GPU's context.
    Index overhead = 0;

    Index footprint() const { return forecast.pool + overhead; }
    /// The smallest budget that this plan fits.
    Index least_budget() const;
    /// What the plan gives up, or nothing.
    std::string compromise(const Settings& settings) const;
};

/// The most that any step and any example hold.
struct StepBounds {
    Index examples;
    Index longest;
};

/// `earlier` is kept if it still fits, since another plan would round differently.
FittedJob fit_job(const Settings& settings, const ModelFiles& model, StepBounds bounds,
                  const std::optional<MemoryPlan>& earlier = {});

/// The same, and refuses a job that does not fit.
FittedJob require_fit(const Settings& settings, const ModelFiles& model, StepBounds bounds,
                      const std::optional<MemoryPlan>& earlier = {});

PoolBounds pool_bounds(const FittedJob& job);

/// Such as "1.25GiB", rounded up, as --memory reads it.
std::string show_bytes(Index bytes);

}  // namespace graft::cli
