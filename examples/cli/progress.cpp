#include "progress.hpp"

#include <cmath>

#include <fmt/core.h>

namespace graft::cli {

std::string clock_time(double seconds) {
    const Index whole = std::llround(seconds);
    return whole < 3600 ? fmt::format("{}:{:02}", whole / 60, whole % 60)
                        : fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

void Progress::advance(Index units, Index tokens, Index targets, double loss) {
    done_ += units;
    tokens_ += tokens;
    recent_targets_ += targets;
    recent_loss_sum_ += loss * targets;
    if (stopwatch_.seconds() - shown_at_ >= (console_.live() ? 0.1 : 10)) show();
}

void Progress::show() {
    if (recent_targets_ == 0) return;
    shown_at_ = stopwatch_.seconds();
    const std::string line = fmt::format("{} {}/{}  loss {:.4f}  {:.0f} tokens/s  {} left", unit_, done_, total_,
                                         recent_loss_sum_ / recent_targets_, tokens_ / shown_at_,
                                         clock_time(shown_at_ / (done_ - done_before_) * (total_ - done_)));
    recent_targets_ = 0;
    recent_loss_sum_ = 0;
    if (!console_.live()) return console_.note(line);

    constexpr Index width = 20;
    console_.status(fmt::format("[{:{}}] {}", std::string(width * done_ / total_, '='), width, line));
}

}  // namespace graft::cli
