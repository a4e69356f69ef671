#pragma once

#include <optional>

#include <graft/adapters/dora.hpp>

namespace graft {

/// LoRA or DoRA of any rank, chosen at run time by the options' method.
struct AnyAdapter {
    using Options = AdapterOptions;

    template <Backend B>
    class State : public Factors<B> {
    public:
        State(const Weight<B>& base, const Options& options, Rng& rng)
            : Factors<B>(base, options.settled(dynamic_rank, options.method.value_or(Method::lora)), rng) {
            if (options.method == Method::dora) magnitude_.emplace(base, this->low_rank());
        }

        WideTensor<B> gain(const Weight<B>& base) const {
            return magnitude_ ? magnitude_->gain(base, this->low_rank()) : WideTensor<B>{};
        }

        void visit(auto&& member) {
            Factors<B>::visit(member);
            member("", magnitude_);
        }

    private:
        std::optional<Magnitude<B>> magnitude_;
    };
};

}  // namespace graft
