// What tests/parity compares with the peers and the graft command does not show. EXAMPLES is a JSON list.
//
//     parity_driver weights MODEL BASE OUT.safetensors
//     parity_driver logits  MODEL BASE OUT.safetensors EXAMPLES [ADAPTER]
//     parity_driver train   MODEL BASE OUT_FOLDER      EXAMPLES ADAPTER STEPS LR    prints each step's loss
//     parity_driver full    MODEL BASE OUT_FOLDER      EXAMPLES -       STEPS LR    the same, of every weight
//     parity_driver merge   MODEL BASE OUT_FOLDER      f32|bf16|f16 ADAPTER         prints the relative rounding
//     parity_driver export  MODEL -    OUT.gguf        -        ADAPTER
//
// BASE is stored, f32, nf4 or fp4.
#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <vector>

#include <graft/graft.hpp>
#include <graft/io.hpp>
#include <graft/train/trainer.hpp>

namespace {

using namespace graft;
using AnyLinear = Adapted<Linear<AnyStorage>, AnyAdapter>;
using Model = Decoder<AnyLinear, Adapted<Embedding<AnyStorage>, AnyAdapter>, AnyLinear>;

std::vector<Example> read_examples(const std::string& path) {
    std::vector<Example> examples;
    for (const nlohmann::json& row : read_json(path)) {
        examples.push_back({row.at("input_ids").get<std::vector<Token>>(), row.at("labels").get<std::vector<Token>>()});
    }
    return examples;
}

void write_matrices(const std::string& path, const std::map<std::string, Tensor<>>& matrices) {
    std::vector<SafetensorsWriter::Entry> entries;
    entries.reserve(matrices.size());
    for (const auto& [name, matrix] : matrices) entries.push_back({name, DType::f32, {matrix.rows(), matrix.cols()}});
    SafetensorsWriter file{path, entries};
    for (const auto& [name, matrix] : matrices) {
        const std::vector<float> values = matrix.to_vector();
        file.write(std::as_bytes(std::span{values}));
    }
    file.commit();
}

void run(const std::vector<std::string>& arguments) {
    using Kind = AnyStorage::Kind;
    const std::map<std::string, Kind> kinds{
        {"stored", Kind::as_stored}, {"f32", Kind::f32}, {"nf4", Kind::nf4}, {"fp4", Kind::fp4}};
    const std::string& job = arguments.at(0);
    const std::string& out = arguments.at(3);
    if (job == "export") {
        export_gguf(arguments.at(5), arguments.at(1), out);
        return;
    }
    Cpu<> cpu;
    auto model = load<Model>(cpu, arguments.at(1), {kinds.at(arguments.at(2))});
    if (job == "full") {
        unfreeze(model);
    } else if (arguments.size() > 5) {
        load_adapter(model, arguments[5]);
    }

    if (job == "weights") {
        std::map<std::string, Tensor<>> decoded;
        walk(model, [&](const std::string& path, const AnyLinear& layer) {
            if (path != head_name) decoded[path + ".weight"] = layer.base().weight.decode();
        });
        write_matrices(out, decoded);
    } else if (job == "logits") {
        const Inference inference{cpu};
        write_matrices(out, {{"logits", model.logits(Batch{read_examples(arguments.at(4))})}});
    } else if (job == "merge") {
        const std::map<std::string, DType> types{{"f32", DType::f32}, {"bf16", DType::bf16}, {"f16", DType::f16}};
        std::printf("%.9g\n", save_model(model, arguments[1], out, {.dtype = types.at(arguments.at(4))}).relative());
    } else {
        require(job == "train" || job == "full", "there is no job ", job);
        const std::vector<Example> examples = read_examples(arguments.at(4));
        Trainer trainer{model, {.optimizer = {.lr = std::stod(arguments.at(7)), .clip = 1}}};
        for (int left = std::stoi(arguments.at(6)); left > 0; --left)
            std::printf("%.9g\n", trainer.step(examples).loss);
        if (job == "train") save_adapter(model, out);
        if (job == "full") save_model(model, arguments[1], out);
    }
}

}  // namespace

int main(int argc, char** argv) try { run({argv + 1, argv + argc}); } catch (const std::exception& error) {
    std::fprintf(stderr, "parity_driver: %s\n", error.what());
    return 1;
}
