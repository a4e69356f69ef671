// What Linux says about this process.
#pragma once

#include <filesystem>
#include <optional>

#include <graft/core/config.hpp>

namespace graft::cli {

/// The tightest CPU quota, in cores, of this process's control group and those above it. `root` holds proc and sys.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// The cores that affinity and quota both allow. Threads beyond a quota would spend it waiting for each other.
int allowed_cores();

/// What the machine, and any container, can still give this process.
Index free_memory_bytes(const std::filesystem::path& root = "/");

Index peak_resident_bytes();

}  // namespace graft::cli
