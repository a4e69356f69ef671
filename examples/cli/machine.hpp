// What Linux says about this process.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <graft/core/config.hpp>

namespace graft::cli {

/// The tightest CPU quota, in cores, of this process's control group and those above it. `root` holds proc and sys.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// The cores that affinity and quota both allow. Threads beyond a quota would spend it waiting for each other.
/// Where processes share the cores or the quota, this is the part of one.
int allowed_cores(int sharing_cores = 1, int sharing_quota = 1);

/// The same text for processes that may run on the same cores of the same machine.
std::string name_of_core_set();

/// What the machine, and any container, can still give this process.
Index free_memory_bytes(const std::filesystem::path& root = "/");

Index peak_resident_bytes();

}  // namespace graft::cli
