// Choosing a token from logits, in transformers' order: temperature, then top-k, then top-p.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include <graft/core/error.hpp>
#include <graft/core/random.hpp>
#include <graft/core/tokens.hpp>

namespace graft {

struct Sampling {
    double temperature = 0;  // 0 always takes the likeliest token
    Index top_k = 0;         // 0 keeps all
    double top_p = 1;        // keeps the fewest tokens whose probabilities reach this
    std::uint64_t seed = 0;
};

class Sampler {
public:
    explicit Sampler(const Sampling& options) : options_(options), rng_(options.seed) {
        require(options.temperature >= 0 && std::isfinite(options.temperature), "the temperature cannot be ",
                options.temperature);
        require(options.top_k >= 0, "top-k cannot be ", options.top_k);
        require(options.top_p > 0 && options.top_p <= 1, "top-p must be above 0 and at most 1, not ", options.top_p);
    }

    template <std::floating_point T>
    Token operator()(std::span<const T> logits) {
        require(all_finite(logits), "the model gave logits that are not finite; its weights or its adapter are broken");
        const auto best = std::ranges::max_element(logits);
        if (options_.temperature == 0) return static_cast<Token>(best - logits.begin());

        candidates_.clear();
        for (Token token = 0; token < std::ssize(logits); ++token) {
            candidates_.push_back({std::exp((logits[token] - *best) / options_.temperature), token});
        }
        if (options_.top_k > 0 && options_.top_k < std::ssize(candidates_)) {
            std::ranges::partial_sort(candidates_, candidates_.begin() + options_.top_k, likelier);
            candidates_.resize(options_.top_k);
        }
        if (options_.top_p < 1) {
            std::ranges::sort(candidates_, likelier);
            candidates_.resize(reaching(options_.top_p) + 1);
        }
        return candidates_[reaching(1 - rng_.uniform())].token;
    }

private:
    struct Candidate {
        double odds;
        Token token;
    };

    static bool likelier(const Candidate& a, const Candidate& b) {
        return a.odds != b.odds ? a.odds > b.odds : a.token < b.token;
    }

    /// The first candidate at which the running sum of odds reaches this share of their total.
    Index reaching(double share) const {
        double total = 0;
        for (const Candidate& candidate : candidates_) total += candidate.odds;
        Index index = 0;
        for (double sum = candidates_[0].odds; sum < share * total && index + 1 < std::ssize(candidates_);) {
            sum += candidates_[++index].odds;
        }
        return index;
    }

    Sampling options_;
    Rng rng_;
    std::vector<Candidate> candidates_;
};

}  // namespace graft
