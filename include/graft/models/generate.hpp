#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <graft/autograd/create.hpp>
#include <graft/models/key_value_cache.hpp>
#include <graft/models/sampling.hpp>

namespace graft {

template <class M>
concept LanguageModel = requires(const M& model, std::span<const Token> tokens,
                                 KeyValueCache<typename M::Device>& cache) {
    { model.next_logits(tokens, cache) } -> std::same_as<Tensor<typename M::Device>>;
};

struct GenerateOptions {
    Index max_tokens = 256;
    std::vector<Token> stop{};  // any of these ends the text, and is not part of it
    Sampling sampling{};
};

/// Continues `prompt`, calling on_token as each token is chosen, and returns the new tokens.
/// The cache lives for this call alone, so it cannot outlast a change of adapter.
template <LanguageModel M, std::invocable<Token> OnToken>
std::vector<Token> generate(const M& model, std::span<const Token> prompt, const GenerateOptions& options,
                            OnToken on_token) {
    using B = typename M::Device;
    require(!prompt.empty(), "generate: the prompt has no tokens");
    require(options.max_tokens >= 0, "generate: cannot make ", options.max_tokens, " tokens");
    Sampler sample{options.sampling};
    KeyValueCache<B> cache;
    std::vector<Token> made;
    while (std::ssize(made) < options.max_tokens) {
        const auto unseen = made.empty() ? prompt : std::span<const Token>{made}.last(1);
        const auto logits = values_as<typename B::Accum>(model.next_logits(unseen, cache)).to_vector();
        const Token next = sample(std::span{logits});
        if (std::ranges::count(options.stop, next) > 0) break;
        made.push_back(next);
        on_token(next);
    }
    return made;
}

template <LanguageModel M>
std::vector<Token> generate(const M& model, std::span<const Token> prompt, const GenerateOptions& options = {}) {
    return generate(model, prompt, options, [](Token) {});
}

}  // namespace graft
