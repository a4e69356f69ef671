// The command's two models, and how they are made. A real backend and the Dry one that plans for it share all this.
#pragma once

#include <graft/io.hpp>

#include "engine.hpp"

namespace graft::cli {

// Storage and adapters are chosen at run time, so a backend has one model of each kind.
template <Backend B>
using AnyProjection = Adapted<Linear<AnyStorage, B>, AnyAdapter>;
template <Backend B>
using AnyTable = Adapted<Embedding<AnyStorage, B>, AnyAdapter>;
template <Backend B>
using AnyDecoder = Decoder<AnyProjection<B>, AnyTable<B>, AnyProjection<B>>;
template <Backend B>
using AnyEncoder = Encoder<AnyProjection<B>, AnyTable<B>>;

/// The model with random weights, which a Dry backend does not even draw.
template <Module M>
M build_from_config(DeviceOf<M>& backend, const EngineOptions& options) {
    const ModelConfig file{options.folder};
    RandomWeights weights{options.seed, 0.02, options.stored.bf16, file.quantization()};
    if constexpr (LanguageModel<M>) {
        return {backend, file.decoder(), weights, options.storage};
    } else {
        EncoderConfig config = encoder_config(file, options.classes.value());
        config.stored_pooler = options.stored.pooler;
        return {backend, config, weights, options.storage};
    }
}

template <Module M>
M build_model(DeviceOf<M>& backend, const EngineOptions& options) {
    if (options.random_weights) return build_from_config<M>(backend, options);
    if constexpr (LanguageModel<M>) {
        return load<M>(backend, options.folder, options.storage, options.seed);
    } else {
        return load<M>(backend, options.folder, options.storage, options.seed, options.classes.value());
    }
}

/// Comes after any existing adapter is loaded.
template <Module M>
void choose_trained(M& model, const TrainedParts& parts, Rng& rng) {
    if (parts.everything) unfreeze(model);
    if (!parts.modules.empty()) unfreeze(model, parts.modules);
    if (parts.fresh) attach(model, *parts.fresh, parts.targets, rng);
    if (parts.freeze_a) freeze_a(model);
    if (parts.lora_plus) use_lora_plus(model, *parts.lora_plus);
}

}  // namespace graft::cli
