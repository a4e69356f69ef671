// Variations on how low-rank adapters are trained and used. Apply the first two before making an optimizer.
#pragma once

#include <cmath>
#include <string>

#include <graft/adapters/adapted.hpp>

namespace graft {

/// LoRA+: B learns `ratio` times as fast as A. As in PEFT, so does every trained vector, DoRA's magnitude included.
template <Module M>
void use_lora_plus(const M& module, double ratio) {
    require(ratio > 0 && std::isfinite(ratio), "LoRA+ needs a positive ratio, not ", ratio);
    for (const auto& [name, tensor] : named_parameters(module)) {
        if (name.ends_with("lora_B.weight") || tensor.shape().rank() == 1)
            tensor.tuning().rate = static_cast<float>(ratio);
    }
}

/// Leaves each linear layer's A as it is, so that its input need not be kept. It is still saved with the adapter.
template <Module M>
void freeze_a(M& module) {
    graft::walk(module, [](const std::string& path, AnyTensor auto& tensor) {
        if (path.ends_with("lora_A.weight")) tensor = tensor.detach();
    });
}

/// A copy that shares every weight of the original and holds no adapter. Each such copy can load an adapter of its
/// own, so any number of adapters run over one base.
template <Module M>
M without_adapters(M module) {
    graft::walk(module, [](const std::string&, AdaptedLayer auto& layer) { layer.exchange({}); });
    return module;
}

}  // namespace graft
