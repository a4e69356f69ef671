#include "machine.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>

#include <graft/core/error.hpp>
#include <graft/kernels/cpu/workers.hpp>

namespace graft::cli {
namespace {

/// A group's own quota, from the files of version 2 or 1. They hold "max" and -1 where there is none.
std::optional<double> quota_of_group(const std::filesystem::path& group) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream{group / "cpu.max"} >> quota >> period)) {
        std::ifstream{group / "cpu.cfs_quota_us"} >> quota;
        std::ifstream{group / "cpu.cfs_period_us"} >> period;
    }
    return quota > 0 && period > 0 ? std::optional{quota / period} : std::nullopt;
}

/// The value after `key` in a file of words.
template <std::semiregular T = double>
std::optional<T> value_after(const std::filesystem::path& file, std::string_view key) {
    std::ifstream words{file};
    T value{};
    for (std::string word; words >> word;) {
        if (word == key && words >> value) return value;
    }
    return std::nullopt;
}

/// A group's limit, less what it holds that the system cannot take back.
std::optional<double> room_in_group(const std::filesystem::path& group) {
    double limit = 0;
    if (!(std::ifstream{group / "memory.max"} >> limit) && !(std::ifstream{group / "memory.limit_in_bytes"} >> limit))
        return std::nullopt;
    const auto held = [&](std::string_view key) { return value_after(group / "memory.stat", key).value_or(0); };
    return limit - held("anon") - held("total_rss") - held("shmem");
}

/// The least that `read` finds in this process's control group and those above it.
std::optional<double> tightest(const std::filesystem::path& root, std::string_view controller,
                               std::optional<double> (*read)(const std::filesystem::path&)) {
    std::optional<double> least;
    std::ifstream groups{root / "proc/self/cgroup"};
    std::string id;
    std::string controllers;
    std::string path;
    while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path)) {
        if (!controllers.empty() && ("," + controllers + ",").find(message(',', controller, ',')) == std::string::npos)
            continue;
        // A container may see its own group at the top, under whatever path is given here.
        for (auto group = std::filesystem::path{path}.relative_path();; group = group.parent_path()) {
            const auto found = read(root / "sys/fs/cgroup" / controllers / group);
            if (found && (!least || found < least)) least = found;
            if (group.empty()) break;
        }
    }
    return least;
}

}  // namespace

std::optional<double> cpu_quota(const std::filesystem::path& root) { return tightest(root, "cpu", quota_of_group); }

Index free_memory_bytes(const std::filesystem::path& root) {
    const std::optional<double> machine = value_after(root / "proc/meminfo", "MemAvailable:");
    require(machine.has_value(), "cannot tell how much memory is free; give --memory");
    return static_cast<Index>(
        std::min(1024 * *machine, tightest(root, "memory", room_in_group).value_or(1024 * *machine)));
}

int allowed_cores(int sharing_cores, int sharing_quota) {
    // OMP_NUM_THREADS is already the part of one process.
    const int parts = std::getenv("OMP_NUM_THREADS") != nullptr ? 1 : sharing_cores;
    const double cores = std::max(cpu::available_threads() / parts, 1);
    const std::optional<double> quota = cpu_quota();
    return static_cast<int>(quota ? std::clamp(*quota / sharing_quota, 1.0, cores) : cores);
}

std::string name_of_core_set() {
    std::string name;
    std::ifstream{"/proc/sys/kernel/random/boot_id"} >> name;
    return name + value_after<std::string>("/proc/self/status", "Cpus_allowed_list:").value_or("");
}

// getrusage() would include what the parent process held when it started this one.
Index peak_resident_bytes() {
    return 1024 * static_cast<Index>(value_after("/proc/self/status", "VmHWM:").value_or(0));
}

}  // namespace graft::cli
