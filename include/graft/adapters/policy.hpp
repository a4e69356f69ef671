// What an adapter policy is.
//
// Policy::State<B> owns the parameters, and is made from (base weight, Policy::Options, Rng&). It describes itself
// with either or both of
//     low_rank() -> LowRank<B>                  a term added to W
//     gain(const Weight<B>&) -> WideTensor<B>   a factor on each output
// and is then fused into the base's own product, and can be merged. An adapter that is neither has instead
//     forward(base, x) -> Tensor<B>             written with ordinary ops
#pragma once

#include <graft/nn/walk.hpp>
#include <graft/ops/project.hpp>

namespace graft {

template <class State, class B>
concept HasLowRank = requires(const State& state) {
    { state.low_rank() } -> std::convertible_to<LowRank<B>>;
};

template <class State, class B>
concept HasGain = requires(const State& state, const Weight<B>& base) {
    { state.gain(base) } -> std::convertible_to<WideTensor<B>>;
};

template <class Policy, class B>
concept AdapterPolicy =
    Module<typename Policy::template State<B>> && std::constructible_from < typename Policy::template State<B>,
const Weight<B>&, const typename Policy::Options&, Rng& > ;

}  // namespace graft
