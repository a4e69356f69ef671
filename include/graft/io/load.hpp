// Loading a Hugging Face folder. Each tensor is encoded as it is read, so no dense copy of the model ever exists.
//
// A kind of model becomes loadable through an overload, in the namespace of its Config:
//
//     Config configure(std::type_identity<Config>, const ModelConfig&, CheckpointWeights&, extra arguments...);
//
// It reads config.json, and tells the weights which other spellings and which unused tensors to accept.
#pragma once

#include <filesystem>
#include <string>
#include <type_traits>

#include <graft/io/checkpoint_weights.hpp>
#include <graft/io/model_config.hpp>
#include <graft/models/decoder.hpp>

namespace graft {

inline DecoderConfig configure(std::type_identity<DecoderConfig>, const ModelConfig& file, CheckpointWeights& weights) {
    DecoderConfig config = file.decoder();
    const DecoderNames& names = config.names();
    weights.allow_missing_prefix(message(names.root, '.'));
    weights.transpose_where([&file](std::string_view name) { return file.stores_transposed(name); });
    // A backbone needs no head, a decoder no other task's head, and neither a stored copy of its frequencies or mask.
    weights.allow_unused([&names](std::string_view name) {
        const std::string_view part = name.substr(0, name.find('.'));
        const bool ours = part == names.root || part == names.tokens || part == names.blocks ||
                          part == names.last_norm || (part == "lm_head" && name != "lm_head.weight");
        return !ours || name.ends_with("rotary_emb.inv_freq") || name.ends_with(".attn.bias") ||
               name.ends_with(".attn.masked_bias");
    });
    config.tied_head =
        config.tied_head && !weights.differ("lm_head.weight", message(names.root, '.', names.tokens, ".weight"));
    return config;
}

template <class M, class... Extra>
concept Loadable = requires(typename M::Device& backend, const ModelConfig& file, CheckpointWeights& weights,
                            typename M::StoredAs storage, const Extra&... extra) {
    M{backend, configure(std::type_identity<typename M::Config>{}, file, weights, extra...), weights, storage};
};

/// `storage` matters only where the model's projections are stored as AnyStorage. `seed` decides what the model draws
/// for itself, such as the masks of the dropout that its config calls for. `extra` goes to configure().
template <class M, class... Extra>
requires Loadable<M, Extra...> M load(typename M::Device& backend, const std::filesystem::path& folder,
                                      typename M::StoredAs storage = {}, std::uint64_t seed = 0,
                                      const Extra&... extra) {
    const ModelConfig file{folder};
    file.quantization();  // refuses other quantizers by name
    CheckpointWeights weights{folder, seed};
    M model{backend, configure(std::type_identity<typename M::Config>{}, file, weights, extra...), weights, storage};
    weights.require_all_used();
    return model;
}

}  // namespace graft
