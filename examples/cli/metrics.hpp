// A run's numbers, step by step: as JSON Lines, as TensorBoard events, and as a curve.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include <graft/io/file.hpp>
#include <graft/train/trainer.hpp>

#include "loss_curve.hpp"

namespace graft::cli {

inline constexpr std::string_view metrics_file = "metrics.jsonl";
inline constexpr std::string_view events_file = "events.out.tfevents.graft";
inline constexpr std::string_view curve_file = "loss.svg";

/// How long the two logs are, in bytes.
struct MetricsMark {
    Index lines = 0;
    Index events = 0;
};

class Metrics {
public:
    /// Drops whatever was logged after `mark`. A log that has not reached the mark starts again, empty.
    Metrics(const std::filesystem::path& folder, Index steps, const MetricsMark& mark);

    void add(Index step, const StepReport& report);
    void add(Index step, const Evaluation& evaluation);

    MetricsMark mark() const { return {lines_.size(), events_.size()}; }
    /// Returns once the logs are on the disk, so that a checkpoint can count on them.
    void sync() const;
    void draw(std::string_view title) const;

private:
    std::filesystem::path folder_;
    File lines_, events_;
    LossCurve curve_;
};

/// The training loss of every step that the folder's log has.
std::vector<double> read_losses(const std::filesystem::path& folder);

}  // namespace graft::cli
