#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include <dirent.h>

#include <graft/train/checkpoint.hpp>

#include "engine.hpp"
#include "settings.hpp"

namespace graft::cli {

/// Not named *.safetensors, since some servers load every such file in a model's folder.
inline constexpr std::string_view checkpoint_file = "checkpoint.graft";

/// Whether a checkpoint is the record that a run leaves at its end.
inline bool is_finished(const Checkpoint& checkpoint) { return checkpoint.run().notes.contains("result"); }

/// --out, claimed for one training run: it can be written, holds no other work, and no other run can claim it.
class OutFolder {
public:
    explicit OutFolder(const Settings& settings);

    const std::filesystem::path& path() const { return path_; }

    /// Whether the adapter that is being trained further lies here.
    bool holds_source() const { return holds_source_; }

    /// What --resume carries on from, if anything. Refuses the checkpoint of another run.
    std::optional<Checkpoint> checkpoint_to_resume(const RunIdentity& identity) const;

    /// Marks the folder as this run's, before the run writes anything else.
    void begin(const RunRecord& record) const;
    /// Removes what a run that came to nothing has written since begin().
    void abandon() const;

    /// Writes the adapter, or the whole model if none was trained, and its settings.
    void save(const Engine& engine) const;

private:
    /// A folder that this run made is not left behind empty.
    struct Release {
        std::filesystem::path made;
        void operator()(DIR* folder) const;
    };

    void lock();
    std::optional<Checkpoint> open_checkpoint() const;
    void require_no_other_work() const;
    void remove_temporary_files() const;

    std::filesystem::path path_;
    bool resume_;
    bool whole_model_;
    std::string model_;
    std::string record_;
    std::unique_ptr<DIR, Release> lock_;
    bool holds_source_ = false;
};

}  // namespace graft::cli
