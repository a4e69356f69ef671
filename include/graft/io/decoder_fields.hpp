// What each family of decoders calls its settings in config.json, and what it assumes of those left out.
#pragma once

#include <cmath>
#include <string>

#include <graft/io/json_field.hpp>
#include <graft/models/decoder_config.hpp>

namespace graft::detail {

inline Activation read_activation(const JsonField& field, std::string_view otherwise) {
    const std::string name = field.text(otherwise);
    if (name == "silu" || name == "swish") return Activation::silu;
    if (name == "gelu") return Activation::gelu;
    if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::gelu_tanh;
    if (name == "relu") return Activation::relu;
    field.refuse("the activation ", name, " is not supported");
}

inline void read_yarn(const JsonField& fields, RotaryConfig& rotary) {
    const auto gain = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(rotary.factor, 1.0)); };
    const bool weighted = fields["mscale"].is_set() && fields["mscale_all_dim"].is_set();
    rotary.gain = fields["attention_factor"].real(
        weighted ? gain(fields["mscale"].real()) / gain(fields["mscale_all_dim"].real()) : gain(1));
    rotary.low_turns = fields["beta_slow"].is_set() ? fields["beta_slow"].real() : 1;
    rotary.high_turns = fields["beta_fast"].is_set() ? fields["beta_fast"].real() : 32;
    rotary.whole_pairs = fields["truncate"].flag(true);
}

inline RotaryConfig read_rotary(const JsonField& root) {
    using enum RotaryConfig::Scaling;
    const auto require_whole_heads = [](const JsonField& share) {
        share.expect(share.real(1) == 1, "turning only part of each head is not supported");
    };
    require_whole_heads(root["partial_rotary_factor"]);
    RotaryConfig rotary{.theta = root["rope_theta"].real(10000)};
    const JsonField fields = root["rope_scaling"].is_set() ? root["rope_scaling"] : root["rope_parameters"];
    if (!fields) return rotary;

    for (const auto& [name, value] : fields.object())
        fields[name].expect(!value.is_object(), "rotary settings that differ from layer to layer are not supported");
    require_whole_heads(fields["partial_rotary_factor"]);
    rotary.theta = fields["rope_theta"].real(rotary.theta);
    const std::string type = fields["rope_type"].text(fields["type"].text("default"));
    if (type == "default") return rotary;
    rotary.scaling = type == "linear" ? linear : type == "llama3" ? llama3 : type == "yarn" ? yarn : none;
    fields.expect(rotary.scaling != none, "rotary scaling of type ", type,
                  " is not supported; linear, llama3 and yarn are");
    rotary.factor = fields["factor"].real();
    if (rotary.scaling == linear) return rotary;

    if (rotary.scaling == yarn) {
        read_yarn(fields, rotary);
    } else {
        rotary.low_turns = fields["low_freq_factor"].real();
        rotary.high_turns = fields["high_freq_factor"].real();
    }
    const std::string length = "original_max_position_embeddings";
    const JsonField original = (root[length] ? root : fields)[length];
    rotary.original_length = (original ? original : root["max_position_embeddings"]).real();
    return rotary;
}

/// A field that is absent has the family's default, and one that is null has none.
inline Index nullable(const JsonField& root, const std::string& name, Index when_absent) {
    return root[name].number(root.json().contains(name) ? 0 : when_absent);
}

/// The fields that all but GPT-2 share. `usual` has the family's defaults.
inline DecoderConfig read_llama_style(const JsonField& root, const DecoderConfig& usual) {
    return {.vocabulary = root["vocab_size"].number(usual.vocabulary),
            .hidden = root["hidden_size"].number(4096),
            .intermediate = root["intermediate_size"].number(usual.intermediate),
            .layers = root["num_hidden_layers"].number(32),
            .heads = root["num_attention_heads"].number(32),
            .kv_heads = nullable(root, "num_key_value_heads", usual.kv_heads),
            .head_dim = root["head_dim"].number(usual.head_dim),
            .norm_epsilon = root["rms_norm_eps"].real(1e-6),
            .rotary = read_rotary(root),
            .activation = read_activation(root["hidden_act"], "silu"),
            .tied_head = root["tie_word_embeddings"].flag(false),
            .attention_dropout = root["attention_dropout"].real(0)};
}

inline DecoderConfig read_llama(const JsonField& root) {
    DecoderConfig config = read_llama_style(root, {.vocabulary = 32000, .intermediate = 11008});
    config.attention_bias = root["attention_bias"].flag(false);
    config.mlp_bias = root["mlp_bias"].flag(false);
    return config;
}

inline DecoderConfig read_mistral(const JsonField& root) {
    root["layer_types"].expect(!root["layer_types"].is_set(), "Mistral has one window for all its layers");
    DecoderConfig config = read_llama_style(root, {.vocabulary = 32000, .intermediate = 14336, .kv_heads = 8});
    config.window = nullable(root, "sliding_window", 4096);
    return config;
}

inline void read_qwen_windows(const JsonField& root, DecoderConfig& config) {
    if (root["use_sliding_window"].flag(false)) config.window = nullable(root, "sliding_window", 4096);
    const std::vector<JsonField> types = root["layer_types"].elements();
    root["layer_types"].expect(types.empty() || std::ssize(types) == config.layers, "expected one for each layer");
    for (Index i = 0; i < std::min(config.layers, DecoderConfig::max_layers); ++i) {
        if (types.empty()) {
            config.unwindowed[i] = i < root["max_window_layers"].number(28);
            continue;
        }
        config.unwindowed[i] = types[i].text() == "full_attention";
        types[i].expect(config.unwindowed[i] || (types[i].text() == "sliding_attention" && config.window > 0),
                        "expected full_attention, or sliding_attention with use_sliding_window and a window");
    }
}

inline DecoderConfig read_qwen(const JsonField& root, bool third) {
    DecoderConfig config = read_llama_style(
        root, {.vocabulary = 151936, .intermediate = 22016, .kv_heads = 32, .head_dim = third ? 128 : 0});
    config.qkv_bias = !third;
    config.attention_bias = third && root["attention_bias"].flag(false);
    config.head_norms = third;
    read_qwen_windows(root, config);
    return config;
}

inline DecoderConfig read_gpt2(const JsonField& root) {
    root["add_cross_attention"].expect(!root["add_cross_attention"].is_set(), "cross-attention is not supported");
    // transformers takes the names of other families as well, and prefers them.
    const auto size = [&](const char* common, const char* own, Index usual) {
        return root[common].number(root[own].number(usual));
    };
    const Index hidden = size("hidden_size", "n_embd", 768);
    return {.vocabulary = root["vocab_size"].number(50257),
            .hidden = hidden,
            .intermediate = root["n_inner"].number(4 * hidden),
            .layers = size("num_hidden_layers", "n_layer", 12),
            .heads = size("num_attention_heads", "n_head", 12),
            .norm_epsilon = root["layer_norm_epsilon"].real(1e-5),
            .activation = read_activation(root["activation_function"], "gelu_new"),
            .attention_bias = true,
            .mlp_bias = true,
            .tied_head = root["tie_word_embeddings"].flag(true),
            .style = DecoderConfig::Style::gpt2,
            .positions = size("max_position_embeddings", "n_positions", 1024),
            .scale_by_head_dim = root["scale_attn_weights"].flag(true),
            .scale_by_depth = root["scale_attn_by_inverse_layer_idx"].flag(false),
            .embedding_dropout = root["embd_pdrop"].real(0.1),
            .attention_dropout = root["attn_pdrop"].real(0.1),
            .residual_dropout = root["resid_pdrop"].real(0.1)};
}

inline DecoderConfig read_decoder(const JsonField& root) {
    root["is_causal"].expect(root["is_causal"].flag(true), "attention in both directions is not supported");
    const std::string& family = root["model_type"].text();
    if (family == "llama") return read_llama(root);
    if (family == "mistral") return read_mistral(root);
    if (family == "qwen2" || family == "qwen3") return read_qwen(root, family == "qwen3");
    if (family == "gpt2") return read_gpt2(root);
    root["model_type"].refuse(family, " is not supported as a decoder; llama, mistral, qwen2, qwen3 and gpt2 are");
}

}  // namespace graft::detail
