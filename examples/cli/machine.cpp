#include "machine.hpp"

#include <algorithm>
#include <fstream>
#include <string>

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

}  // namespace

std::optional<double> cpu_quota(const std::filesystem::path& root) {
    std::optional<double> tightest;
    std::ifstream groups{root / "proc/self/cgroup"};
    std::string id;
    std::string controllers;
    std::string path;
    while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path)) {
        if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
        // A container may see its own group at the top, under whatever path is given here.
        for (auto group = std::filesystem::path{path}.relative_path();; group = group.parent_path()) {
            const auto quota = quota_of_group(root / "sys/fs/cgroup" / controllers / group);
            if (quota && (!tightest || quota < tightest)) tightest = quota;
            if (group.empty()) break;
        }
    }
    return tightest;
}

int allowed_cores() {
    const double cores = cpu::available_threads();
    return static_cast<int>(std::clamp(cpu_quota().value_or(cores), 1.0, cores));
}

// getrusage() would include what the parent process held when it started this one.
Index peak_resident_bytes() {
    std::ifstream status{"/proc/self/status"};
    Index kibibytes = 0;
    for (std::string word; status >> word;) {
        if (word == "VmHWM:") status >> kibibytes;
    }
    return kibibytes * 1024;
}

}  // namespace graft::cli
