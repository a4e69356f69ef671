// LoRA: y = W·x + s · B·A·dropout(x) + bias.
#pragma once

#include <cmath>
#include <optional>

#include <graft/adapters/policy.hpp>

namespace graft {

/// In place of a rank: take it from the options.
inline constexpr Index dynamic_rank = -1;

enum class Method { lora, dora };

struct AdapterOptions {
    static constexpr Index default_rank = 16;
    static constexpr Index max_rank = 16384;

    std::optional<Index> rank{};     // the policy's own, or else default_rank
    std::optional<double> alpha{};   // twice the rank
    double dropout = 0;              // on the low-rank branch only
    bool rslora = false;             // s = alpha / √rank, in place of alpha / rank
    std::optional<Method> method{};  // the policy's own; AnyAdapter takes either, and LoRA if none is named

    /// These options with nothing left open, once they are known to be valid and to suit the policy.
    AdapterOptions settled(Index policy_rank, Method policy_method) const {
        AdapterOptions result = *this;
        const Index chosen = rank.value_or(policy_rank == dynamic_rank ? default_rank : policy_rank);
        require(policy_rank == dynamic_rank || chosen == policy_rank, "this adapter's type fixes its rank at ",
                policy_rank, ", not ", chosen, "; use dynamic_rank to choose it at run time");
        require(chosen > 0 && chosen <= max_rank, "an adapter's rank must be from 1 to ", max_rank, ", not ", chosen);
        require(method.value_or(policy_method) == policy_method, "this adapter's type is ",
                policy_method == Method::dora ? "DoRA, not LoRA" : "LoRA, not DoRA",
                "; use AnyAdapter to choose at run time");
        require(std::isfinite(alpha.value_or(0)), "an adapter's alpha must be finite");
        require(dropout >= 0 && dropout < 1, "dropout must be at least 0 and below 1, not ", dropout);
        result.rank = chosen;
        result.alpha = alpha.value_or(2.0 * chosen);
        result.method = policy_method;
        return result;
    }

    bool operator==(const AdapterOptions&) const = default;
};

/// A and B, as every low-rank policy holds them. They start as in PEFT, with one of them zero.
template <Backend B>
class Factors {
public:
    /// Takes options that are settled().
    Factors(const Weight<B>& base, const AdapterOptions& options, Rng& rng)
        : options_(options), embedding_(base.layout() == Layout::embedding) {
        using Accum = typename B::Accum;
        B& backend = base.backend();
        const Index rank = *options.rank;
        const Shape a{rank, base.inputs()};
        const Shape b{base.outputs(), rank};
        const double bound = 1 / std::sqrt(base.inputs());
        term_.a = parameter(embedding_ ? zeros<Accum>(backend, a) : uniform<Accum>(backend, a, rng, -bound, bound));
        term_.b = parameter(embedding_ ? randn<Accum>(backend, b, rng) : zeros<Accum>(backend, b));
        term_.scale = *options.alpha / (options.rslora ? std::sqrt(rank) : rank);
        term_.dropout = {embedding_ ? 0 : options.dropout, rng.bits()};
    }

    const AdapterOptions& options() const { return options_; }
    const LowRank<B>& low_rank() const { return term_; }

    void visit(auto&& member) {
        member(embedding_ ? "lora_embedding_A" : "lora_A.weight", term_.a);
        member(embedding_ ? "lora_embedding_B" : "lora_B.weight", term_.b);
    }

private:
    AdapterOptions options_;
    bool embedding_;
    LowRank<B> term_;
};

template <Index Rank>
struct LoRA {
    static_assert(Rank > 0 || Rank == dynamic_rank, "LoRA's rank must be positive, or dynamic_rank");
    using Options = AdapterOptions;

    template <Backend B>
    struct State : Factors<B> {
        State(const Weight<B>& base, const Options& options, Rng& rng)
            : Factors<B>(base, options.settled(Rank, Method::lora), rng) {}
    };
};

}  // namespace graft
