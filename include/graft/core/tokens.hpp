#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <graft/core/config.hpp>

namespace graft {

using Token = std::int32_t;

/// The label of a token that is not trained on.
inline constexpr Token ignored_label = -100;

/// One tokenized example. Labels are unshifted: labels[i] is input_ids[i], or ignored_label.
struct Example {
    std::vector<Token> input_ids;
    std::vector<Token> labels;

    /// How many tokens the loss falls on. Nothing predicts the first token, so it never counts.
    Index targets() const {
        if (labels.empty()) return 0;
        return std::count_if(labels.begin() + 1, labels.end(), [](Token label) { return label != ignored_label; });
    }

    bool operator==(const Example&) const = default;
};

}  // namespace graft
