#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include <graft/core/error.hpp>
#include <graft/kernels/common/activation.hpp>
#include <graft/kernels/common/arguments.hpp>

namespace graft {

struct RotaryConfig {
    enum class Scaling { none, linear, llama3 };

    double theta = 10000;
    Scaling scaling = Scaling::none;
    double factor = 1;
    // For llama3: frequencies that turn fewer than `low_turns` times over the original length are divided by the
    // factor, those that turn more than `high_turns` times are kept, and those between are blended.
    double low_turns = 1;
    double high_turns = 4;
    double original_length = 8192;

    /// In f32 throughout, as transformers has them: the angle at a long position magnifies the last bit.
    std::vector<float> frequencies(Index head_dim) const {
        std::vector<float> result(head_dim / 2);
        for (Index pair = 0; pair < head_dim / 2; ++pair) {
            const float plain = 1 / std::pow(static_cast<float>(theta), static_cast<float>(2 * pair) / head_dim);
            const double turns = original_length * plain / (2 * std::numbers::pi);
            const double kept = scaling == Scaling::none ? 1
                                : scaling == Scaling::linear
                                    ? 0
                                    : std::clamp((turns - low_turns) / (high_turns - low_turns), 0.0, 1.0);
            result[pair] = static_cast<float>(kept * plain + (1 - kept) * plain / factor);
        }
        return result;
    }
};

struct DecoderConfig {
    static constexpr Index max_extent = Index{1} << 24;
    static constexpr Index max_layers = 4096;

    Index vocabulary = 0;
    Index hidden = 0;
    Index intermediate = 0;
    Index layers = 0;
    Index heads = 0;
    Index kv_heads = 0;  // 0 means as many as heads
    Index head_dim = 0;  // 0 means hidden / heads
    Index window = 0;    // each token sees this many, itself included; 0 is unlimited
    double norm_epsilon = 1e-6;
    RotaryConfig rotary{};
    Activation activation = Activation::silu;
    bool attention_bias = false;
    bool mlp_bias = false;
    bool tied_head = false;

    AttentionShape attention() const {
        const Index dim = head_dim > 0 ? head_dim : hidden / heads;
        return {heads, kv_heads > 0 ? kv_heads : heads, dim, 1 / std::sqrt(dim), true, window};
    }

    const DecoderConfig& checked() const {
        const auto within = [](std::string_view what, Index value, Index least, Index most) {
            require(value >= least && value <= most, "a decoder's ", what, " must be from ", least, " to ", most,
                    ", not ", value);
        };
        within("vocabulary", vocabulary, 1, max_extent);
        within("hidden size", hidden, 1, max_extent);
        within("intermediate size", intermediate, 1, max_extent);
        within("number of layers", layers, 1, max_layers);
        within("number of heads", heads, 1, 4096);
        within("number of key heads", kv_heads, 0, heads);
        within("head size", head_dim < 0 ? head_dim : attention().head_dim, 2, 4096);
        require(heads % attention().kv_heads == 0, "a decoder's ", heads, " heads cannot share ", kv_heads,
                " key heads");
        require(attention().head_dim % 2 == 0, "rotary positions need an even head size, not ", attention().head_dim);
        require(window >= 0 && norm_epsilon >= 0, "a decoder's window and norm epsilon cannot be negative");
        require(rotary.theta > 0 && rotary.factor > 0 && rotary.high_turns > rotary.low_turns,
                "rotary positions need a positive theta and factor, and a high frequency factor above the low one");
        return *this;
    }
};

}  // namespace graft
