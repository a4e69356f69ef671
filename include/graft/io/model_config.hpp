// config.json, as transformers 4 and 5 write it. A field that changes the maths is honoured or refused by name.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/io/files.hpp>
#include <graft/io/json_field.hpp>
#include <graft/models/decoder_config.hpp>

namespace graft {

namespace detail {

inline Activation read_activation(const JsonField& field, std::string_view otherwise) {
    const std::string name = field.text(otherwise);
    if (name == "silu" || name == "swish") return Activation::silu;
    if (name == "gelu") return Activation::gelu;
    if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::gelu_tanh;
    if (name == "relu") return Activation::relu;
    field.refuse("the activation ", name, " is not supported");
}

inline RotaryConfig read_rotary(const JsonField& root) {
    const auto require_whole_heads = [](const JsonField& share) {
        share.expect(share.real(1) == 1, "turning only part of each head is not supported");
    };
    require_whole_heads(root["partial_rotary_factor"]);
    RotaryConfig rotary{.theta = root["rope_theta"].real(10000)};
    const JsonField fields = root["rope_scaling"].is_set() ? root["rope_scaling"] : root["rope_parameters"];
    if (!fields) return rotary;

    require_whole_heads(fields["partial_rotary_factor"]);
    rotary.theta = fields["rope_theta"].real(rotary.theta);
    const std::string type = fields["rope_type"].text(fields["type"].text("default"));
    if (type == "default") return rotary;
    fields.expect(type == "linear" || type == "llama3", "rotary scaling of type ", type, " is not supported");
    rotary.scaling = type == "linear" ? RotaryConfig::Scaling::linear : RotaryConfig::Scaling::llama3;
    rotary.factor = fields["factor"].real();
    if (type == "llama3") {
        rotary.low_turns = fields["low_freq_factor"].real();
        rotary.high_turns = fields["high_freq_factor"].real();
        const std::string length = "original_max_position_embeddings";
        rotary.original_length = (root[length] ? root : fields)[length].real();
    }
    return rotary;
}

}  // namespace detail

/// The config.json of a Hugging Face folder.
class ModelConfig {
public:
    explicit ModelConfig(const std::filesystem::path& folder)
        : folder_(folder), json_(read_json(folder / "config.json")) {}

    JsonField root() const { return {json_, (folder_ / "config.json").string()}; }
    std::string family() const { return root()["model_type"].text(); }

    /// Whether the config says that the weights are bf16.
    bool is_bf16() const { return root()["dtype"].text(root()["torch_dtype"].text("")) == "bfloat16"; }

    /// The tokens that end a text, from generation_config.json where there is one.
    std::vector<Token> end_tokens() const {
        const std::filesystem::path path = folder_ / "generation_config.json";
        const nlohmann::json generation = path_exists(path) ? read_json(path) : nlohmann::json::object();
        const JsonField preferred = JsonField{generation, path.string()}["eos_token_id"];
        std::vector<Token> tokens;
        for (const JsonField& id : (preferred ? preferred : root()["eos_token_id"]).one_or_many())
            tokens.push_back(id.number());
        return tokens;
    }

    DecoderConfig decoder() const {
        const JsonField fields = root();
        const std::string family = fields["model_type"].text();
        const bool mistral = family == "mistral";
        fields["model_type"].expect(mistral || family == "llama", family, " is not supported; llama and mistral are");
        fields["quantization_config"].expect(!fields["quantization_config"].is_set(),
                                             "quantized checkpoints are not supported; give the original model");
        fields["attention_dropout"].expect(!fields["attention_dropout"].is_set(),
                                           "dropout within attention is not supported");
        fields["layer_types"].expect(!mistral || !fields["layer_types"].is_set(),
                                     "a window that differs from layer to layer is not supported");
        fields["is_causal"].expect(fields["is_causal"].flag(true), "attention in both directions is not supported");

        // A field that is absent has the family's default, and one that is null has none.
        const auto absent = [&](const char* name) { return !json_.contains(name); };
        const DecoderConfig config{
            .vocabulary = fields["vocab_size"].number(32000),
            .hidden = fields["hidden_size"].number(4096),
            .intermediate = fields["intermediate_size"].number(mistral ? 14336 : 11008),
            .layers = fields["num_hidden_layers"].number(32),
            .heads = fields["num_attention_heads"].number(32),
            .kv_heads = fields["num_key_value_heads"].number(mistral && absent("num_key_value_heads") ? 8 : 0),
            .head_dim = fields["head_dim"].number(0),
            .window = mistral ? fields["sliding_window"].number(absent("sliding_window") ? 4096 : 0) : 0,
            .norm_epsilon = fields["rms_norm_eps"].real(1e-6),
            .rotary = detail::read_rotary(fields),
            .activation = detail::read_activation(fields["hidden_act"], "silu"),
            .attention_bias = !mistral && fields["attention_bias"].flag(false),
            .mlp_bias = !mistral && fields["mlp_bias"].flag(false),
            .tied_head = fields["tie_word_embeddings"].flag(false),
        };
        try {
            return config.checked();
        } catch (const Error& error) {
            fields.refuse(error.what());
        }
    }

private:
    std::filesystem::path folder_;
    nlohmann::json json_;
};

}  // namespace graft
