#include <map>

#include "models/tiny.hpp"
#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace graft::test {

namespace {

/// A model folder's contents, to be changed and written again.
struct EditedCheckpoint {
    struct Stored {
        std::vector<Index> shape;
        std::vector<float> values;
    };

    explicit EditedCheckpoint(const std::string& base) : config(read_json(peer_file(base) / "config.json")) {
        const Safetensors file = Safetensors::in_folder(peer_file(base));
        for (const std::string& name : file.names()) {
            tensors[name] = {file.find(name)->shape, std::vector<float>(file.find(name)->size())};
            file.read(name, 0, tensors[name].values);
        }
    }

    AnyDecoder load(Cpu<>& cpu, AnyStorage storage = {}) const {
        const TempFolder folder;
        write_json(folder / "config.json", config);
        std::vector<SafetensorsWriter::Entry> entries;
        entries.reserve(tensors.size());
        for (const auto& [name, tensor] : tensors) entries.push_back({name, DType::f32, tensor.shape});
        SafetensorsWriter writer{folder / "model.safetensors", entries};
        for (const auto& [name, tensor] : tensors) writer.write(std::as_bytes(std::span{tensor.values}));
        writer.commit();
        return graft::load<AnyDecoder>(cpu, folder.path(), storage);
    }

    nlohmann::json config;
    std::map<std::string, Stored> tensors;
};

}  // namespace

TEST_CASE("a checkpoint that disagrees with its config is refused by the tensor's name") {
    Cpu<> cpu;
    EditedCheckpoint llama{"llama"};
    SUBCASE("a missing tensor") {
        llama.config["tie_word_embeddings"] = false;
        CHECK_FAILS(llama.load(cpu), "model.safetensors", "no tensor lm_head.weight");
    }
    SUBCASE("another shape") {
        llama.config["intermediate_size"] = 54;
        CHECK_FAILS(llama.load(cpu), "gate_proj.weight", "[54, 36]");
    }
    SUBCASE("unused biases") {
        llama.config["mlp_bias"] = false;
        CHECK_FAILS(llama.load(cpu), "down_proj.bias", "no use for");
    }
    SUBCASE("a bias on the head") {
        llama.tensors["lm_head.bias"] = {{67}, std::vector<float>(67, 1)};
        CHECK_FAILS(llama.load(cpu), "lm_head.bias", "no use for");
    }
    SUBCASE("an unused layer in a backbone that was saved alone") {
        for (auto& [name, tensor] : std::exchange(llama.tensors, {}))
            llama.tensors[name.substr(name.find('.') + 1)] = tensor;
        CHECK(relative_distance(tiny_logits(llama.load(cpu)), recorded("llama.logits")) < 1e-5);
        llama.config["num_hidden_layers"] = 1;
        CHECK_FAILS(llama.load(cpu), "layers.1.", "no use for");
    }
}

TEST_CASE("a head that is called tied stays apart if the file holds other values for it") {
    Cpu<> cpu;
    EditedCheckpoint llama{"llama"};
    const auto is_tied = [](const AnyDecoder& model) {
        return model.lm_head.base().weight.array().data == model.backbone.embed_tokens.base().weight.array().data;
    };
    llama.tensors["lm_head.weight"] = llama.tensors["model.embed_tokens.weight"];
    CHECK(is_tied(llama.load(cpu)));
    llama.tensors["lm_head.weight"].values.back() += 1;
    CHECK_FALSE(is_tied(llama.load(cpu)));
}

TEST_CASE("bf16 weights stay bf16") {
    Cpu<> cpu;
    CHECK(TinyCase{"mistral"}.load(cpu).backbone.layers[0].up_proj.base().weight.bytes() == 2 * 41 * 24);
}

TEST_CASE("quantizing as it loads needs less than one dense tensor beyond the model") {
    constexpr Index intermediate = 50'000;
    EditedCheckpoint mistral{"mistral"};
    mistral.config["intermediate_size"] = intermediate;
    for (auto& [name, tensor] : mistral.tensors) {
        if (name.find(".mlp.") == std::string::npos) continue;
        std::ranges::replace(tensor.shape, Index{41}, intermediate);
        tensor.values.resize(24 * intermediate, 0.5F);
    }
    Cpu<> cpu;
    const AnyDecoder model = mistral.load(cpu, {AnyStorage::Kind::nf4});
    const Index dense_tensor = 24 * intermediate * Index{sizeof(float)};
    CHECK(cpu.memory().live < dense_tensor);  // all six, at about four bits a weight
    CHECK(cpu.memory().peak - cpu.memory().live < dense_tensor);
}

}  // namespace graft::test
