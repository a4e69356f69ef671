// Pretrains a tiny byte-level Llama on prompts and completions, for when the demo cannot fetch a real model.
//
//     demo_pretrain DATA.jsonl MODEL_FOLDER
//
// LoRA whose rank is the model's width can reach any weight. So this trains such adapters on every layer of a random
// model, and saves the merged weights.
#include <cstdio>
#include <exception>
#include <map>

#include <graft/graft.hpp>
#include <graft/io.hpp>
#include <graft/text.hpp>
#include <graft/train/data_order.hpp>
#include <graft/train/trainer.hpp>

#include "cli/rows.hpp"

namespace graft::demo {

constexpr Index width = 96;
constexpr Token end_token = 256;
constexpr Index steps = 800;

using FullRank = LoRA<width>;
using Model = Decoder<Adapted<Linear<>, FullRank>, Adapted<Embedding<>, FullRank>, Adapted<Linear<>, FullRank>>;

void write_config(const std::filesystem::path& folder) {
    write_json(folder / "config.json", {{"model_type", "llama"},
                                        {"vocab_size", end_token + 1},
                                        {"hidden_size", width},
                                        {"intermediate_size", 256},
                                        {"num_hidden_layers", 3},
                                        {"num_attention_heads", 6},
                                        {"eos_token_id", end_token}});
}

/// A token for each byte, and the end token.
void write_tokenizer(const std::filesystem::path& folder) {
    auto tokenizer = nlohmann::json::parse(R"({
        "version": "1.0",
        "added_tokens": [{"id": 256, "content": "<|end|>", "special": true, "normalized": false,
                          "single_word": false, "lstrip": false, "rstrip": false}],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
        "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
        "model": {"type": "BPE", "vocab": {}, "merges": []}})");
    for (Token byte = 0; byte < end_token; ++byte) {
        tokenizer["model"]["vocab"][tokenization::to_byte_characters(std::string(1, static_cast<char>(byte)))] = byte;
    }
    write_json(folder / "tokenizer.json", tokenizer);
}

std::vector<Example> read_corpus(const std::filesystem::path& path, const TextFormat& format) {
    std::vector<Example> corpus;
    for (cli::RowReader reader{path}; const auto next = reader.next();) {
        const auto* const pair = std::get_if<cli::CompletionRow>(&next->row);
        if (pair == nullptr) fail(path, ", line ", next->line, ": expected a prompt and a completion");
        // Varied openings keep the model from tying an answer to its distance from the question.
        for (const char* opening : {"", "Oh. ", "Well. ", "Sure. ", "Easy. ", "I know. "}) {
            corpus.push_back(format.text(pair->prompt + opening + pair->completion));
        }
    }
    return corpus;
}

void pretrain(const Model& model, const std::vector<Example>& corpus) {
    const Schedule schedule{Schedule::Decay::cosine, 20, steps};
    Trainer trainer{model, {.optimizer = {.lr = 2e-3, .clip = 1, .schedule = schedule}}};
    DataOrder order{std::ssize(corpus), 8, 0};
    for (Index step = 1; step <= steps; ++step) {
        std::vector<Example> examples;
        for (const Index index : order.examples_of(step - 1)) examples.push_back(corpus[index]);
        const double loss = trainer.step(examples).loss;
        if (step == 1 || step % 100 == 0)
            std::printf("%s  loss %.4f\n", message("step ", step, '/', steps).c_str(), loss);
    }
}

void write_weights(const Model& model, const std::filesystem::path& folder) {
    std::map<std::string, Tensor<>> tensors;
    walk(model, [&](const std::string& path, const AdaptedLayer auto& layer) {
        tensors[path + ".weight"] = layer.merged_weight();
    });
    walk(model, [&](const std::string& path, const Tensor<>& tensor) {
        if (path.ends_with("norm.weight")) tensors[path] = tensor;
    });

    std::vector<SafetensorsWriter::Entry> entries;
    for (const auto& [name, tensor] : tensors) {
        const auto extents = tensor.shape().extents();
        entries.push_back({name, DType::f32, {extents.begin(), extents.end()}});
    }
    SafetensorsWriter file{folder / weights_file, entries};
    for (const auto& [name, tensor] : tensors) {
        const std::vector<float> values = tensor.to_vector();
        file.write(std::as_bytes(std::span{values}));
    }
    file.commit();
}

void make_model(const std::filesystem::path& data, const std::filesystem::path& folder) {
    require(!path_exists(folder), folder, " already exists");
    create_folder(folder);
    write_config(folder);
    write_tokenizer(folder);

    Cpu<> cpu{{.threads = 1}};  // so small a model gains little from more
    Rng rng;
    RandomWeights weights;
    Model model{cpu, ModelConfig{folder}.decoder(), weights};
    attach(model, {.alpha = width}, {}, rng);
    attach(model, {.alpha = width}, {"embed_tokens", "lm_head"}, rng);
    pretrain(model, read_corpus(data, TextFormat{folder}));
    write_weights(model, folder);
}

}  // namespace graft::demo

int main(int argc, char** argv) try {
    graft::require(argc == 3, "usage: demo_pretrain DATA.jsonl MODEL_FOLDER");
    graft::demo::make_model(argv[1], argv[2]);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
