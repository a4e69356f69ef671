#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <graft/core/error.hpp>
#include <graft/core/random.hpp>

namespace graft {

/// Which examples each step sees. It is a function of the seed and the step alone, so any step can be asked for.
/// Every epoch has each example once, in a new order; its last step may be short.
class DataOrder {
public:
    DataOrder(Index examples, Index per_step, std::uint64_t seed, bool shuffle = true)
        : per_step_(per_step), rng_(seed), shuffle_(shuffle) {
        require(examples > 0 && per_step > 0, "training needs at least one example, and one for each step");
        order_.resize(examples);
        per_step_ = std::min(per_step, examples);
    }

    Index steps_per_epoch() const { return ceil_div(std::ssize(order_), per_step_); }

    /// Valid until the next call.
    std::span<const Index> examples_of(Index step) {
        require(step >= 0, "there is no step ", step);
        if (const Index epoch = step / steps_per_epoch(); epoch != epoch_) arrange(epoch);
        const Index first = step % steps_per_epoch() * per_step_;
        return std::span{order_}.subspan(first, std::min(per_step_, std::ssize(order_) - first));
    }

private:
    // std::shuffle's result differs between standard libraries.
    void arrange(Index epoch) {
        epoch_ = epoch;
        std::iota(order_.begin(), order_.end(), 0);
        Rng rng = rng_.fork(message("epoch ", epoch));
        for (Index i = std::ssize(order_) - 1; shuffle_ && i > 0; --i) std::swap(order_[i], order_[rng.below(i + 1)]);
    }

    Index per_step_;
    Rng rng_;
    bool shuffle_;
    Index epoch_ = -1;
    std::vector<Index> order_;
};

}  // namespace graft
