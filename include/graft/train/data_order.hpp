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

    /// In the same order, a step takes whole examples for as long as they fit in `tokens_per_step`.
    static DataOrder packed(std::vector<std::int32_t> lengths, Index tokens_per_step, std::uint64_t seed,
                            bool shuffle = true) {
        for (const Index length : lengths) {
            require(length > 0 && length <= tokens_per_step, "cannot pack an example of ", length,
                    " tokens into a step of ", tokens_per_step);
        }
        DataOrder order{std::ssize(lengths), 1, seed, shuffle};
        order.per_step_ = tokens_per_step;
        order.lengths_ = std::move(lengths);
        return order;
    }

    /// How many steps the first `epochs` take. Packed epochs differ in that, so each is laid out.
    Index steps_in(Index epochs) {
        require(epochs > 0, "training needs at least one epoch");
        if (lengths_.empty()) return epochs * ceil_div(std::ssize(order_), per_step_);
        if (epoch_ >= epochs) rewind();
        while (epoch_ + 1 < epochs) pack_next_epoch();
        return end_step();
    }

    /// Valid until the next call.
    std::span<const Index> examples_of(Index step) {
        require(step >= 0, "there is no step ", step);
        if (lengths_.empty()) {
            if (const Index epoch = step / steps_in(1); epoch != epoch_) arrange(epoch);
            const Index first = step % steps_in(1) * per_step_;
            return std::span{order_}.subspan(first, std::min(per_step_, std::ssize(order_) - first));
        }
        if (step < first_step_) rewind();
        while (step >= end_step()) pack_next_epoch();
        const Index within = step - first_step_;
        const Index first = within == 0 ? 0 : step_ends_[within - 1];
        return std::span{order_}.subspan(first, step_ends_[within] - first);
    }

private:
    // std::shuffle's result differs between standard libraries.
    void arrange(Index epoch) {
        epoch_ = epoch;
        std::iota(order_.begin(), order_.end(), 0);
        Rng rng = rng_.fork(message("epoch ", epoch));
        for (Index i = std::ssize(order_) - 1; shuffle_ && i > 0; --i) std::swap(order_[i], order_[rng.below(i + 1)]);
    }

    Index end_step() const { return first_step_ + std::ssize(step_ends_); }

    void rewind() {
        epoch_ = -1;
        first_step_ = 0;
        step_ends_.clear();
    }

    void pack_next_epoch() {
        first_step_ = end_step();
        step_ends_.clear();
        arrange(epoch_ + 1);
        Index room = per_step_;
        for (Index i = 0; i < std::ssize(order_); ++i) {
            if (lengths_[order_[i]] > room) {
                step_ends_.push_back(i);
                room = per_step_;
            }
            room -= lengths_[order_[i]];
        }
        step_ends_.push_back(std::ssize(order_));
    }

    Index per_step_;  // examples, or tokens when packing
    Rng rng_;
    bool shuffle_;
    Index epoch_ = -1;
    std::vector<Index> order_;

    // Only when packing.
    std::vector<std::int32_t> lengths_;
    Index first_step_ = 0;          // of the epoch that is laid out
    std::vector<Index> step_ends_;  // where in order_ each of its steps ends
};

}  // namespace graft
