#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/train/communicator.hpp>

namespace graft {

/// One process's part of a list of examples. Every process deals the whole list in the same way, so none need ask.
class Share {
public:
    Share(int rank, int processes) : rank_(rank), tokens_(processes) {}
    explicit Share(const Communicator* processes = nullptr)
        : Share(processes != nullptr ? processes->rank() : 0, processes != nullptr ? processes->size() : 1) {}

    /// The places of this process's examples, in order, valid until the next call. The longest example that is left
    /// always goes to the process with the fewest tokens.
    std::span<const Index> of(std::span<const Example> examples) {
        const auto length = [&](Index place) { return std::ssize(examples[place].input_ids); };
        places_.resize(examples.size());
        std::iota(places_.begin(), places_.end(), 0);
        std::ranges::sort(places_, {}, [&](Index place) { return std::pair{-length(place), place}; });

        std::ranges::fill(tokens_, 0);
        Index own = 0;
        for (const Index place : places_) {
            const auto lightest = std::ranges::min_element(tokens_);
            *lightest += length(place);
            if (lightest - tokens_.begin() == rank_) places_[own++] = place;
        }
        places_.resize(own);
        std::ranges::sort(places_);
        return places_;
    }

private:
    int rank_;
    std::vector<Index> tokens_;  // of each process
    std::vector<Index> places_;
};

}  // namespace graft
