#pragma once

#include <cmath>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <graft/core/error.hpp>
#include <graft/core/tokens.hpp>
#include <graft/kernels/common/activation.hpp>
#include <graft/kernels/common/arguments.hpp>

namespace graft {

/// What stands for a whole example: its first token's hidden state, or the mean of all its tokens'.
enum class Pooling { first, mean };

/// What a classifier chooses among, and how it reads an example.
struct Classes {
    static constexpr Index max_labels = Index{1} << 20;

    std::vector<std::string> labels{};  // by class number
    Pooling pooling = Pooling::first;

    /// With transformers' names for classes that have none.
    static Classes numbered(Index count, Pooling pooling = Pooling::first) {
        require(count <= max_labels, "a classifier has at most ", max_labels, " labels, not ", count);
        Classes classes{.pooling = pooling};
        for (Index i = 0; i < count; ++i) classes.labels.push_back(message("LABEL_", i));
        return classes;
    }

    Index count() const { return std::ssize(labels); }

    const Classes& checked() const {
        require(count() >= 2 && count() <= max_labels, "a classifier needs from 2 to ", max_labels, " labels, not ",
                count());
        std::set<std::string_view> seen;
        for (const std::string& label : labels)
            require(seen.insert(label).second, "two classes are named '", label, "'");
        return *this;
    }

    bool operator==(const Classes&) const = default;
};

struct EncoderConfig {
    /// BERT learns a table of positions and normalizes after each branch. ESM-2 turns queries and keys, and normalizes
    /// before each branch.
    enum class Family { bert, esm };

    Family family = Family::bert;
    Index vocabulary = 0;
    Index hidden = 0;
    Index intermediate = 0;
    Index layers = 0;
    Index heads = 0;
    double norm_epsilon = 1e-12;
    Activation activation = Activation::gelu;
    double hidden_dropout = 0;
    double attention_dropout = 0;
    double head_dropout = 0;

    // BERT's. Every token is of the first type.
    Index positions = 0;  // the rows of BERT's table; ESM-2 has none, and no limit on length
    Index token_types = 2;

    // ESM's.
    double rotary_theta = 10000;
    std::vector<float> frequencies{};  // a checkpoint's own, which ESM-2's rounded to f16; they override the theta
    bool embedding_norm = false;
    bool token_dropout = false;  // zeroes the mask token's embedding, and rescales the rest
    Token mask_token = 0;

    // The classifier's. What the source of weights lacks is drawn from its seed, with this deviation.
    Classes classes = Classes::numbered(2);
    bool stored_head = false;
    bool stored_pooler = true;
    double initial_deviation = 0.02;

    bool is_bert() const { return family == Family::bert; }
    /// What the backbone's paths begin with.
    std::string_view prefix() const { return is_bert() ? "bert" : "esm"; }

    AttentionShape attention() const {
        const Index dim = hidden / heads;
        return {heads, heads, dim, 1 / std::sqrt(dim), false};
    }

    const EncoderConfig& checked() const {
        const auto within = [](std::string_view what, Index value, Index most) {
            require(value >= 1 && value <= most, "an encoder's ", what, " must be from 1 to ", most, ", not ", value);
        };
        constexpr Index max_extent = Index{1} << 24;
        within("vocabulary", vocabulary, max_extent);
        within("hidden size", hidden, max_extent);
        within("intermediate size", intermediate, max_extent);
        if (is_bert()) within("number of positions", positions, max_extent);
        within("number of token types", token_types, max_extent);
        within("number of layers", layers, 4096);
        within("number of heads", heads, 4096);
        require(hidden % heads == 0, "an encoder's hidden size of ", hidden, " does not divide into ", heads, " heads");
        within("head size", hidden / heads, 4096);
        require(is_bert() || hidden / heads % 2 == 0, "rotary positions need an even head size, not ", hidden / heads);
        require(frequencies.empty() || 2 * std::ssize(frequencies) == hidden / heads, frequencies.size(),
                " rotary frequencies do not fit heads of ", hidden / heads);
        require(norm_epsilon >= 0 && rotary_theta > 0,
                "an encoder needs a positive theta, and an epsilon of 0 or more");
        for (const double p : {hidden_dropout, attention_dropout, head_dropout})
            require(p >= 0 && p < 1, "dropout must be at least 0 and below 1, not ", p);
        return *this;
    }
};

}  // namespace graft
