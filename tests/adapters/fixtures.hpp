// Fresh adapters hide almost every fault, so these are moved away from where they start.
#pragma once

#include <array>
#include <vector>

#include <graft/graft.hpp>

#include "oracle/compare.hpp"

namespace graft::test {

using AnyLinear = Adapted<Linear<AnyStorage>, AnyAdapter>;
using AnyEmbedding = Adapted<Embedding<AnyStorage>, AnyAdapter>;

inline constexpr std::array every_storage{AnyStorage{AnyStorage::Kind::f32}, AnyStorage{AnyStorage::Kind::bf16},
                                          AnyStorage{AnyStorage::Kind::nf4}, AnyStorage{AnyStorage::Kind::fp4}};

inline void nudge(const Tensor<>& tensor, Rng& rng) {
    tensor.assign((tensor.detach() + randn(tensor.backend(), tensor.shape(), rng, 0.3)).to_vector());
}

template <Module M>
void nudge_all(const M& module, Rng& rng) {
    for (const Tensor<>& tensor : parameters(module)) nudge(tensor, rng);
}

/// Every parameter's gradient, end to end, for `loss()` alone.
template <Module M>
Numbers gradients_of(const M& module, std::invocable auto loss) {
    SGD optimizer{parameters(module)};
    optimizer.zero_grad();
    loss().backward();
    return numbers(optimizer.gradients());
}

}  // namespace graft::test
