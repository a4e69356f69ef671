#pragma once

#include <chrono>
#include <string>

#include "console.hpp"

namespace graft::cli {

class Stopwatch {
public:
    double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Such as "0:42" and "1:05:00".
std::string clock_time(double seconds);

/// A bar on a terminal, and elsewhere a plain line now and then. The loss shown is the mean since it was last shown.
class Progress {
public:
    /// `done_before` were done by an earlier process, and say nothing of this one's pace.
    Progress(Console& console, std::string unit, Index total, Index done_before = 0)
        : console_(console), unit_(std::move(unit)), total_(total), done_before_(done_before) {}
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress() { console_.status({}); }

    /// Counts `units` more as done, in which `tokens` were read and `targets` of them had this mean loss.
    void advance(Index units, Index tokens, Index targets, double loss);

    /// Shows what has been counted so far, whether or not that is due.
    void show();

private:
    Console& console_;
    std::string unit_;
    Index total_;
    Index done_before_;
    Stopwatch stopwatch_;
    double shown_at_ = 0;
    Index done_ = done_before_;
    Index tokens_ = 0;
    Index recent_targets_ = 0;
    double recent_loss_sum_ = 0;
};

}  // namespace graft::cli
