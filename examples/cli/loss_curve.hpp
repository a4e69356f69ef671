#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <graft/core/config.hpp>

namespace graft::cli {

/// The losses of a run as a picture. Neighbouring steps are averaged, so its size does not grow with their number.
class LossCurve {
public:
    enum class Series { training, held_out };

    struct Point {
        double step = 0;
        double loss = 0;
        Index count = 0;  // of the losses that it is the mean of
    };

    explicit LossCurve(Index steps);

    /// Steps count from 1. A loss that is not finite is left out, as is a step that the run does not have.
    void add(Series series, Index step, double loss);

    std::string svg(std::string_view title) const;

private:
    Index steps_;
    Index steps_per_point_;
    std::vector<Point> training_, held_out_;
};

}  // namespace graft::cli
