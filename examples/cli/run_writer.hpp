// All that a run writes, in an order that can be cut short anywhere and still be resumed.
#pragma once

#include <optional>
#include <string>

#include "metrics.hpp"
#include "out_folder.hpp"
#include "progress.hpp"
#include "run_status.hpp"

namespace graft::cli {

/// What a checkpoint's notes hold.
struct RunNotes {
    RunStatus status;
    MetricsMark metrics;
    double seconds = 0;  // of training, in all the processes so far
};

RunNotes read_notes(const Checkpoint& checkpoint, const OutFolder& out);

class RunWriter {
public:
    /// `resumed` is nothing for a run that the folder knows nothing of yet.
    RunWriter(const OutFolder& out, const Settings& settings, RunRecord record, Index steps,
              const std::optional<RunNotes>& resumed, Console& console);

    Metrics& metrics() { return metrics_; }
    double seconds() const { return start_.seconds + running_.seconds(); }

    void save_if_due(Engine& engine, const RunStatus& status);
    /// A checkpoint, and then the adapter.
    void save_all(Engine& engine, const RunStatus& status);
    /// After a failure, keeps what led up to it, or removes a run that came to nothing. The engine may be ahead of
    /// `status` then, so this writes no checkpoint.
    void salvage(const Engine& engine, const RunStatus& status, Console& console);
    /// Replaces the checkpoint by a small record of the result.
    void finish(const RunStatus& status, const nlohmann::json& result);

private:
    RunRecord record_at(const RunStatus& status) const;
    void save_checkpoint(Engine& engine, const RunStatus& status);

    const OutFolder& out_;
    RunRecord record_;
    std::optional<Index> save_every_;
    std::string title_;
    bool is_new_;
    RunNotes start_;
    Index saved_at_;
    Stopwatch running_, since_saving_;
    Metrics metrics_;
};

}  // namespace graft::cli
