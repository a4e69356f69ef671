// How a step is run so that it fits. No choice here changes the update.
#pragma once

#include <algorithm>

#include <graft/backend/host_link.hpp>
#include <graft/train/trainer.hpp>

namespace graft {

struct MemoryPlan {
    /// A batch of more tokens goes through the model in parts. An example is never split.
    Index max_tokens = any_number_of_tokens;
    /// Blocks that keep only their input, and run again in the backward pass.
    Index recomputed_blocks = 0;
    /// Of those, the blocks whose input waits in the host's memory. It means nothing to a backend that has only that.
    Index offloaded_blocks = 0;

    bool operator==(const MemoryPlan&) const = default;
};

/// A stack of blocks, of which any number can be recomputed.
template <class M>
concept BlockStack = requires(M stack) {
    stack.recomputed_blocks = std::ssize(stack.layers);
};

template <Module M>
Index count_blocks(const M& module) {
    Index count = 0;
    graft::walk(module, [&](const std::string&, const BlockStack auto& stack) { count += std::ssize(stack.layers); });
    return count;
}

/// Has the first `count` blocks within a module recomputed, however deep in it they lie.
template <Module M>
void recompute_blocks(M& module, Index count) {
    graft::walk(module, [&](const std::string&, BlockStack auto& stack) {
        stack.recomputed_blocks = std::min<Index>(count, std::ssize(stack.layers));
        count -= stack.recomputed_blocks;
    });
}

/// Has a model recompute and offload as planned. The plan's max_tokens is for its Trainer's options. Offloading is a
/// setting of the backend, and so holds for the recomputed blocks of every model on it.
template <Trainable M>
void follow_plan(M& model, const MemoryPlan& plan) {
    recompute_blocks(model, plan.recomputed_blocks);
    if constexpr (HasHostLink<DeviceOf<M>>) model.backend().host_link().offloaded_blocks = plan.offloaded_blocks;
}

}  // namespace graft
