// The frequencies of rotary positions, and the ways of stretching them over a longer context.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include <graft/core/config.hpp>

namespace graft {

struct RotaryConfig {
    enum class Scaling { none, linear, llama3, yarn };

    double theta = 10000;
    Scaling scaling = Scaling::none;
    double factor = 1;
    // For llama3 and yarn: frequencies that turn fewer than `low_turns` times over the original length are divided by
    // the factor, those that turn more than `high_turns` times are kept, and those between are blended.
    double low_turns = 1;
    double high_turns = 4;
    double original_length = 8192;
    bool whole_pairs = true;  // whether yarn's blend starts and ends at a whole pair
    double gain = 1;          // on queries and on keys

    /// In f32 throughout, as transformers has them: the angle at a long position magnifies the last bit.
    std::vector<float> frequencies(Index head_dim) const {
        std::vector<float> result(head_dim / 2);
        for (Index pair = 0; pair < head_dim / 2; ++pair) {
            const float plain = 1 / std::pow(static_cast<float>(theta), static_cast<float>(2 * pair) / head_dim);
            const double kept = std::clamp(share_kept(pair, plain, head_dim), 0.0, 1.0);
            result[pair] = static_cast<float>(kept * plain + (1 - kept) * plain / factor);
        }
        return result;
    }

private:
    double share_kept(Index pair, double frequency, Index head_dim) const {
        const double turns_per_frequency = original_length / (2 * std::numbers::pi);
        if (scaling == Scaling::llama3) return (turns_per_frequency * frequency - low_turns) / (high_turns - low_turns);
        if (scaling != Scaling::yarn) return scaling == Scaling::none ? 1 : 0;

        const auto pair_with = [&](double turns) {
            return head_dim * std::log(turns_per_frequency / turns) / (2 * std::log(theta));
        };
        const double first = std::max(whole_pairs ? std::floor(pair_with(high_turns)) : pair_with(high_turns), 0.0);
        const double last =
            std::min(whole_pairs ? std::ceil(pair_with(low_turns)) : pair_with(low_turns), head_dim - 1.0);
        return 1 - (pair - first) / (last == first ? 0.001 : last - first);
    }
};

}  // namespace graft
