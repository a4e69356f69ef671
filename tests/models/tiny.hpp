// The tiny models of tests/fixtures/peer, and what the peers recorded of them.
#pragma once

#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <graft/graft.hpp>
#include <graft/io.hpp>

#include "support/temp_folder.hpp"

namespace graft::test {

using AnyLinear = Adapted<Linear<AnyStorage>, AnyAdapter>;
/// One type serves every test, since each costs seconds to compile.
using AnyDecoder = Decoder<AnyLinear, Adapted<Embedding<AnyStorage>, AnyAdapter>, AnyLinear>;

inline std::filesystem::path peer_file(const std::string& name) {
    return std::filesystem::path{GRAFT_FIXTURES} / "peer" / name;
}

/// A copy of a tiny model whose config has these fields in place of its own.
inline void copy_peer_model(const std::string& name, const nlohmann::json& fields, const TempFolder& folder) {
    std::filesystem::copy(peer_file(name), folder.path());
    nlohmann::json config = read_json(folder / "config.json");
    config.update(fields);
    write_json(folder / "config.json", config);
}

inline std::vector<float> recorded(const std::string& name) {
    const Safetensors file{peer_file("expected.safetensors")};
    REQUIRE(file.find(name) != nullptr);
    std::vector<float> values(file.find(name)->size());
    file.read(name, 0, values);
    return values;
}

/// Four examples of 2 to 37 tokens.
inline std::vector<Example> tiny_examples() {
    std::vector<Example> examples;
    for (const nlohmann::json& row : read_json(peer_file("examples.json"))) {
        examples.push_back({row["input_ids"].get<std::vector<Token>>(), row["labels"].get<std::vector<Token>>()});
    }
    return examples;
}

/// A recorded adapter, the model that it belongs to, and a storage for that model.
struct TinyCase {
    std::string base;
    std::string adapter{};
    AnyStorage::Kind storage = AnyStorage::Kind::as_stored;

    /// What the peer's results are recorded under.
    std::string name() const {
        return adapter.empty() ? base : message(storage == AnyStorage::Kind::nf4 ? "nf4_" : "", adapter);
    }

    AnyDecoder load(Cpu<>& cpu) const {
        auto model = graft::load<AnyDecoder>(cpu, peer_file(base), {storage});
        if (!adapter.empty()) load_adapter(model, peer_file(adapter));
        return model;
    }
};

inline const std::vector<TinyCase> adapted_cases{
    {"llama", "lora"},        {"llama", "dora"},        {"llama", "lora_ends"},
    {"mistral", "dora_ends"}, {"mistral", "lora_some"}, {"llama", "dora", AnyStorage::Kind::nf4},
    {"qwen2", "qwen2_lora"},  {"qwen3", "qwen3_dora"},  {"gpt2", "gpt2_dora"}};

/// ‖actual − expected‖ / ‖expected‖
template <class T, class U>
double relative_distance(const std::vector<T>& actual, const std::vector<U>& expected) {
    REQUIRE(actual.size() == expected.size());
    double difference = 0;
    double size = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
        difference += std::pow(static_cast<double>(actual[i]) - expected[i], 2);
        size += std::pow(expected[i], 2);
    }
    return std::sqrt(difference / size);
}

template <class Model>
auto tiny_logits(const Model& model) {
    const Inference inference{model.backend()};
    return model.logits(Batch{tiny_examples()}).to_vector();
}

/// Every trainable value, end to end.
template <Module M>
std::vector<float> trained_values(const M& module) {
    std::vector<float> all;
    for (const Tensor<>& tensor : parameters(module)) std::ranges::copy(tensor.to_vector(), std::back_inserter(all));
    return all;
}

/// Moves every trainable value, since a fresh adapter hides almost every fault.
template <Module M>
void disturb(const M& module, Rng& rng) {
    for (const Tensor<>& tensor : parameters(module)) {
        std::vector<float> values = tensor.to_vector();
        for (float& value : values) value += static_cast<float>(0.05 * rng.normal());
        tensor.assign(values);
    }
}

/// The Llama with DoRA and dropout on its embedding, its head and some projections.
inline AnyDecoder dropping_llama(Cpu<>& cpu, double dropout = 0.3) {
    AnyDecoder model = TinyCase{"llama"}.load(cpu);
    Rng rng{7};
    attach(model, {.rank = 3, .alpha = 5, .dropout = dropout, .method = Method::dora},
           {"embed_tokens", "q_proj", "v_proj", "up_proj", "down_proj", "lm_head"}, rng);
    disturb(model, rng);
    return model;
}

}  // namespace graft::test
