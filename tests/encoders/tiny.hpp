// The tiny encoders that tests/parity/record_encoders.py made, and what the peers recorded of them.
#pragma once

#include <graft/train/trainer.hpp>

#include "models/tiny.hpp"

namespace graft::test {

/// One type serves every test, since each costs seconds to compile.
using AnyEncoder = Encoder<AnyLinear>;

inline const std::vector<std::string> encoder_names{"bert", "bert_mlm", "esm", "esm_mlm"};

inline std::filesystem::path encoder_file(const std::string& name) {
    return std::filesystem::path{GRAFT_FIXTURES} / "encoders" / name;
}

inline std::vector<float> encoder_record(const std::string& name) {
    const Safetensors file{encoder_file("expected.safetensors")};
    REQUIRE(file.find(name) != nullptr);
    std::vector<float> values(file.find(name)->size());
    file.read(name, 0, values);
    return values;
}

/// Four examples of 1 to 37 tokens, in three classes.
inline std::vector<Example> labelled_examples() {
    std::vector<Example> examples;
    for (const nlohmann::json& row : read_json(encoder_file("examples.json")))
        examples.push_back({row["input_ids"].get<std::vector<Token>>(), {}, row["label"].get<Token>()});
    return examples;
}

inline std::vector<float> class_logits(const AnyEncoder& model) {
    const Inference inference{model.backend()};
    return model.class_logits(Batch{labelled_examples()}).to_vector();
}

/// A model's config with dropout everywhere.
inline EncoderConfig dropping_config(const std::string& name, Pooling pooling = Pooling::first) {
    EncoderConfig config = encoder_config(ModelConfig{encoder_file(name)}, Classes::numbered(3, pooling));
    config.hidden_dropout = config.attention_dropout = config.head_dropout = 0.2;
    return config;
}

/// With random weights, and DoRA that drops too.
inline AnyEncoder adapted_encoder(Cpu<>& cpu, const EncoderConfig& config, double dropout = 0.3) {
    RandomWeights weights{5, 0.2};
    AnyEncoder model{cpu, config, weights, {AnyStorage::Kind::nf4}};
    Rng rng{7};
    attach(model, {.rank = 3, .alpha = 5, .dropout = dropout, .method = Method::dora}, {}, rng);
    disturb(model, rng);
    return model;
}

}  // namespace graft::test
