// BERT's and ESM-2's folders. A field of config.json that changes the maths is honoured or refused by name.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <graft/io/encoder_classes.hpp>
#include <graft/io/load.hpp>
#include <graft/models/encoder.hpp>

namespace graft {

inline bool is_encoder(const ModelConfig& file) { return file.family() == "bert" || file.family() == "esm"; }

namespace detail {

inline void read_family_fields(const JsonField& fields, EncoderConfig& config) {
    const std::string positions = fields["position_embedding_type"].text("absolute");
    fields["position_embedding_type"].expect(positions == (config.is_bert() ? "absolute" : "rotary"), positions,
                                             " is not supported for ", config.prefix());
    if (config.is_bert()) {
        config.activation = read_activation(fields["hidden_act"], "gelu");
        config.head_dropout = fields["classifier_dropout"].real(config.hidden_dropout);
        config.positions = fields["max_position_embeddings"].number(512);
        config.token_types = fields["type_vocab_size"].number(2);
    } else {  // transformers' ESM reads neither hidden_act nor classifier_dropout
        config.head_dropout = config.hidden_dropout;
        config.rotary_theta = fields["rope_theta"].real(10000);
        config.embedding_norm = fields["emb_layer_norm_before"].flag(false);
        config.token_dropout = fields["token_dropout"].flag(false);
        if (config.token_dropout) config.mask_token = fields["mask_token_id"].number();
    }
}

/// A checkpoint's head is kept for the labels that it was trained on, or for as many if it never named them.
inline void choose_head(const JsonField& fields, const Classes& wanted, EncoderConfig& config) {
    const Classes stored = read_classes(fields);
    config.classes = wanted.labels.empty() ? stored : wanted;
    const bool has_head = std::ranges::any_of(fields["architectures"].elements(), [](const JsonField& name) {
        return name.text().ends_with("ForSequenceClassification");
    });
    config.stored_head = has_head && (stored.labels == config.classes.labels ||
                                      stored.labels == Classes::numbered(config.classes.count()).labels);
    constexpr std::string_view single = "single_label_classification";
    const std::string problem = fields["problem_type"].text(single);
    fields["problem_type"].expect(!config.stored_head || problem == single, problem, " is not supported");
}

/// The rotary frequencies under any name that transformers has saved them by; none if the files have none.
inline std::vector<float> stored_frequencies(CheckpointWeights& weights, Index count) {
    for (const char* owner : {"rotary_emb", "rotary_embeddings", "encoder.layer.0.attention.self.rotary_embeddings",
                              "encoder.layer.*.attention.self.rotary_embeddings"}) {
        const std::string name = message("esm.", owner, ".inv_freq");
        if (!weights.has(name)) continue;
        std::vector<float> values(count);
        weights.open(name, {count});
        weights.read(name, 0, values);
        return values;
    }
    return {};
}

}  // namespace detail

/// From config.json alone, which cannot tell whether BERT's pooler is in the files. `classes`, if it has labels,
/// replaces the config's.
inline EncoderConfig encoder_config(const ModelConfig& file, const Classes& classes = {}) {
    const JsonField fields = file.root();
    fields["model_type"].expect(is_encoder(file), file.family(), " is not supported as an encoder; bert and esm are");
    for (const char* name : {"is_decoder", "is_causal", "add_cross_attention", "is_folding_model", "pruned_heads",
                             "head_dim", "embedding_size"})
        fields[name].expect(!fields[name].is_set(), "this is not supported");

    const bool bert = file.family() == "bert";
    EncoderConfig config{.family = bert ? EncoderConfig::Family::bert : EncoderConfig::Family::esm,
                         .vocabulary = bert ? fields["vocab_size"].number(30522) : fields["vocab_size"].number(),
                         .hidden = fields["hidden_size"].number(768),
                         .intermediate = fields["intermediate_size"].number(3072),
                         .layers = fields["num_hidden_layers"].number(12),
                         .heads = fields["num_attention_heads"].number(12),
                         .norm_epsilon = fields["layer_norm_eps"].real(1e-12),
                         .hidden_dropout = fields["hidden_dropout_prob"].real(0.1),
                         .attention_dropout = fields["attention_probs_dropout_prob"].real(0.1),
                         .initial_deviation = fields["initializer_range"].real(0.02)};
    detail::read_family_fields(fields, config);
    detail::choose_head(fields, classes, config);
    try {
        return config.checked();
    } catch (const Error& error) {
        fields.refuse(error.what());
    }
}

/// For load<Encoder<...>>(backend, folder, storage, seed, classes), and the same of a backbone.
inline EncoderConfig configure(std::type_identity<EncoderConfig>, const ModelConfig& file, CheckpointWeights& weights,
                               const Classes& classes = {}) {
    EncoderConfig config = encoder_config(file, classes);
    const std::string prefix = message(config.prefix(), '.');
    weights.allow_missing_prefix(prefix);
    weights.allow_ending("LayerNorm.weight", "LayerNorm.gamma");
    weights.allow_ending("LayerNorm.bias", "LayerNorm.beta");
    // Other tasks' heads, buffers, and the table of positions that ESM-2 carries but never reads.
    weights.allow_unused([prefix, bert = config.is_bert()](std::string_view name) {
        if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
        return !(name.starts_with("embeddings.") || name.starts_with("encoder.")) || name.ends_with("_ids") ||
               name.ends_with(".inv_freq") || (!bert && name == "embeddings.position_embeddings.weight");
    });
    config.stored_pooler = weights.has("bert.pooler.dense.weight");
    if (!config.is_bert()) config.frequencies = detail::stored_frequencies(weights, config.attention().head_dim / 2);
    return config;
}

}  // namespace graft
