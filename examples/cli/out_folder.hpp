#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <dirent.h>

#include "engine.hpp"
#include "settings.hpp"

namespace graft::cli {

/// --out, claimed for one training run: it can be written, holds no other work, and no other run can claim it.
class OutFolder {
public:
    explicit OutFolder(const Settings& settings);

    /// Whether the adapter that is being trained further lies here.
    bool holds_source() const { return holds_source_; }

    /// Writes the adapter and its settings.
    void save(const Engine& engine) const;

private:
    /// A folder that this run made is not left behind empty.
    struct Release {
        std::filesystem::path made;
        void operator()(DIR* folder) const;
    };

    std::filesystem::path path_;
    std::string model_;
    std::string record_;
    std::unique_ptr<DIR, Release> lock_;
    bool holds_source_ = false;
};

}  // namespace graft::cli
