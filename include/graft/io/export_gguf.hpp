// A PEFT LoRA adapter as the GGUF file that llama.cpp takes with --lora.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include <graft/io/gguf_writer.hpp>
#include <graft/io/model_config.hpp>
#include <graft/io/peft_load.hpp>
#include <graft/io/transpose.hpp>

namespace graft {

namespace detail {

inline constexpr std::string_view merge_instead = "; merge the adapter into the model, and convert that";

struct GgufLayer {
    enum class Kind { inner, table, head };

    std::string path;  // PEFT's
    std::string name;  // llama.cpp's; empty where it applies no adapter
    Index outputs;
    Index inputs;
    Kind kind = Kind::inner;
    bool rotated = false;
};

inline std::vector<GgufLayer> gguf_layers(const DecoderConfig& config) {
    using enum GgufLayer::Kind;
    const DecoderNames& names = config.names();
    const AttentionShape shape = config.attention();
    const Index hidden = config.hidden;
    // A tied model has one tensor for both ends, to which llama.cpp would apply one adapter.
    std::vector<GgufLayer> layers{
        {message(names.root, '.', names.tokens), config.tied_head ? "" : "token_embd", hidden, config.vocabulary,
         table},
        {std::string{head_name}, config.tied_head ? "" : "output", config.vocabulary, hidden, head}};
    if (config.is_gpt2())
        layers.push_back({message(names.root, '.', names.positions), "", hidden, config.positions, table});
    for (Index i = 0; i < config.layers; ++i) {
        const auto add = [&](std::string_view path, std::string_view name, Index outputs, Index inputs, bool rotated) {
            layers.push_back({message(names.root, '.', names.blocks, '.', i, '.', path), message("blk.", i, '.', name),
                              outputs, inputs, inner, rotated});
        };
        if (config.is_gpt2()) {
            add(names.query, "attn_qkv", shape.fused_cols(), hidden, false);
        } else {
            add(names.query, "attn_q", shape.query_cols(), hidden, true);
            add(names.key, "attn_k", shape.key_cols(), hidden, true);
            add(names.value, "attn_v", shape.key_cols(), hidden, false);
            add(names.gate, "ffn_gate", config.intermediate, hidden, false);
        }
        add(names.output, "attn_output", hidden, shape.query_cols(), false);
        add(names.up, "ffn_up", config.intermediate, hidden, false);
        add(names.down, "ffn_down", hidden, config.intermediate, false);
    }
    return layers;
}

/// llama.cpp's "llama" turns neighbours within a head, where transformers pairs the head's two halves.
inline std::vector<float> interleave_halves(const std::vector<float>& b, Index rank, Index head_dim) {
    std::vector<float> result(b.size());
    for (Index row = 0; row < std::ssize(b) / rank; ++row) {
        const Index within = row % head_dim;
        const Index from = row - within + within / 2 + within % 2 * (head_dim / 2);
        std::copy_n(b.begin() + from * rank, rank, result.begin() + row * rank);
    }
    return result;
}

/// GGUF has one alpha and no rsLoRA, so each layer's scale goes into its B.
inline void add_factors(GgufWriter& gguf, AdapterFile& file, const GgufLayer& layer, const AdapterOptions& options,
                        Index interleaved_head_dim) {
    const bool table = layer.kind == GgufLayer::Kind::table;
    const Index rank = *options.rank;
    const auto claim = [&](std::string_view name, const Shape& shape) {
        return file.claim_unread(message(layer.path, '.', name), shape);
    };
    const std::string a = claim(table ? "lora_embedding_A" : "lora_A.weight", {rank, layer.inputs});
    const std::string b = claim(table ? "lora_embedding_B" : "lora_B.weight", {layer.outputs, rank});
    const double scale = *options.alpha / (options.rslora ? std::sqrt(rank) : static_cast<double>(rank));
    gguf.add_matrix(layer.name + ".weight.lora_a", table ? layer.inputs : rank, table ? rank : layer.inputs,
                    [=, &file] { return table ? transpose(file.read(a), layer.inputs) : file.read(a); });
    gguf.add_matrix(layer.name + ".weight.lora_b", layer.outputs, rank, [=, &file] {
        std::vector<float> values = file.read(b);
        for (float& value : values) value = static_cast<float>(scale * value);
        if (layer.rotated && interleaved_head_dim > 0) values = interleave_halves(values, rank, interleaved_head_dim);
        return values;
    });

    // PEFT keeps a copy of the frozen weight of an adapted embedding or head.
    if (const std::string copy = layer.path + ".weight"; layer.kind != GgufLayer::Kind::inner && file.has(copy))
        file.claim_unread(copy, table ? Shape{layer.inputs, layer.outputs} : Shape{layer.outputs, layer.inputs});
}

}  // namespace detail

/// Of the base model's folder only config.json is read. `out` must not exist. Returns the number of adapted layers.
inline Index export_gguf(const std::filesystem::path& adapter, const std::filesystem::path& base,
                         const std::filesystem::path& out) {
    require(!path_exists(out), out, " already exists; choose another name");
    const PeftConfig peft{adapter};
    require(peft.options().method != Method::dora, adapter, ": GGUF cannot hold DoRA", detail::merge_instead);
    const ModelConfig model{base};
    const DecoderConfig config = model.decoder();
    const std::string architecture = model.family() == "mistral" ? "llama" : model.family();

    GgufWriter gguf;
    gguf.add_text("general.architecture", architecture);
    gguf.add_text("general.type", "adapter");
    gguf.add_text("adapter.type", "lora");
    gguf.add_real("adapter.lora.alpha", 0);  // which llama.cpp takes as a scale of 1

    detail::AdapterFile file{adapter};
    std::vector<std::string> adapted;
    for (const detail::GgufLayer& layer : detail::gguf_layers(config)) {
        const auto options = peft.options_for(layer.path, layer.kind == detail::GgufLayer::Kind::inner);
        if (!options || peft.saves_whole(layer.path)) continue;
        require(!layer.name.empty(), adapter, ": GGUF cannot hold an adapter on ", layer.path,
                ", as on any table of positions or tied embedding or head", detail::merge_instead);
        detail::add_factors(gguf, file, layer, options->settled(dynamic_rank, Method::lora),
                            architecture == "llama" ? config.attention().head_dim : 0);
        adapted.push_back(layer.path);
    }
    require(!adapted.empty(), adapter, ": the adapter's targets name no layer of this model");
    peft.require_patterns_match(adapted);
    try {
        file.require_all_claimed();
    } catch (const Error& error) {
        fail(error.what(), ". GGUF cannot hold trained biases or modules_to_save", detail::merge_instead);
    }
    if (out.has_parent_path()) create_folder(out.parent_path());
    gguf.save(out);
    return std::ssize(adapted);
}

}  // namespace graft
