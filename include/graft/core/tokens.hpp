#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include <graft/core/config.hpp>

namespace graft {

using Token = std::int32_t;

/// The label of a token that is not trained on.
inline constexpr Token ignored_label = -100;

/// One tokenized example. Labels are unshifted: labels[i] is input_ids[i], or ignored_label. An example to classify has
/// a class in their place.
struct Example {
    std::vector<Token> input_ids;
    std::vector<Token> labels{};
    std::optional<Token> class_label{};

    /// How many terms the loss has: one for a class. Nothing predicts the first token, so it never counts.
    Index targets() const {
        if (class_label) return 1;
        if (labels.empty()) return 0;
        return std::count_if(labels.begin() + 1, labels.end(), [](Token label) { return label != ignored_label; });
    }

    bool operator==(const Example&) const = default;
};

}  // namespace graft
