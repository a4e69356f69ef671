// Checkpoints that bitsandbytes has quantized.
#include <map>
#include <numeric>

#include "models/tiny.hpp"
#include "support/errors.hpp"

namespace graft::test {

namespace {

/// One NF4 matrix of 3 × 67, in which every weight has the code of 1 and so equals its block's scale.
struct FourBitFile {
    explicit FourBitFile(Index block) : state{{"blocksize", block}, {"shape", {3, 67}}} {
        std::vector<float> scales(ceil_div(201, block));
        std::iota(scales.begin(), scales.end(), 1.F);
        floats = {{"weight.absmax", scales}, {"weight.quant_map", {}}};
        std::ranges::copy(NormalFloat4::book().values, std::back_inserter(floats["weight.quant_map"]));
    }

    std::vector<float> decode() {
        bytes["weight.quant_state.bitsandbytes__nf4"] = state.dump();
        std::vector<SafetensorsWriter::Entry> entries;
        entries.reserve(floats.size() + bytes.size());
        for (const auto& [name, values] : floats) entries.push_back({name, DType::f32, {std::ssize(values)}});
        for (const auto& [name, values] : bytes) entries.push_back({name, DType::u8, {std::ssize(values)}});
        const TempFolder folder;
        SafetensorsWriter writer{folder / weights_file, entries};
        for (const auto& [name, values] : floats) writer.write(std::as_bytes(std::span{values}));
        for (const auto& [name, values] : bytes) writer.write(std::as_bytes(std::span{values}));
        writer.commit();
        Cpu<> cpu;
        CheckpointWeights weights{folder.path()};
        return Loader{cpu, weights}.weight({3, 67}, AnyStorage{}).decode().to_vector();
    }

    nlohmann::json state;
    std::map<std::string, std::vector<float>> floats;
    std::map<std::string, std::string> bytes{{"weight", std::string(101, '\xff')}};
};

}  // namespace

TEST_CASE("a quantized checkpoint keeps its very codes, and gives the logits of the values they stand for") {
    const std::map<std::string, Format> formats{
        {"bnb_nf4", Format::nf4}, {"bnb_fp4", Format::plain_fp4}, {"bnb_int8", Format::int8}};
    for (const auto& [base, format] : formats) {
        const std::string name = base;
        INFO(name);
        Cpu<> cpu;
        const AnyDecoder model = TinyCase{name}.load(cpu);
        CHECK(relative_distance(tiny_logits(model), recorded(name + ".logits")) < 1e-5);
        CHECK(relative_distance(tiny_logits(TinyCase{name, "", AnyStorage::Kind::f32}.load(cpu)),
                                recorded(name + ".logits")) < 1e-5);
        CHECK(tiny_logits(to(cpu, model)) == tiny_logits(model));

        const Weight<Cpu<>>& weight = model.backbone.layers[1].up_proj.base().weight;
        CHECK(weight.format() == format);
        const DecoderNames& names = model.config().names();
        const std::string key = message(names.root, '.', names.blocks, ".1.", names.up, ".weight");
        const Safetensors file = Safetensors::in_folder(peer_file(name));
        std::vector<std::byte> codes(file.find(key)->bytes());
        file.read_bytes(key, 0, codes);
        CHECK(
            std::equal(codes.begin(), codes.end(), Tensor<Cpu<>, std::byte>{cpu, weight.array()}.to_vector().begin()));
    }
}

TEST_CASE("larger blocks, and other double quantization, keep their values") {
    std::vector<float> expected(201, 2);
    std::fill_n(expected.begin(), 128, 1.F);
    FourBitFile file{128};
    CHECK(file.decode() == expected);

    file.floats.erase("weight.absmax");
    file.bytes["weight.absmax"] = "\1\3";
    file.floats["weight.nested_absmax"] = {0.5F};
    file.floats["weight.nested_quant_map"].resize(256);
    std::iota(file.floats["weight.nested_quant_map"].begin(), file.floats["weight.nested_quant_map"].end(), 0.F);
    file.state.update({{"nested_blocksize", 256}, {"nested_offset", 0.5}});
    CHECK(file.decode() == expected);
}

TEST_CASE("a quantized matrix that cannot be taken as it is, is refused by name") {
    CHECK_FAILS(FourBitFile{32}.decode(), "blocksize", "32");
    FourBitFile file{64};
    SUBCASE("another shape") {
        file.state["shape"] = {67, 3};
        CHECK_FAILS(file.decode(), "shape", "[3, 67]");
    }
    SUBCASE("too few codes") {
        file.bytes["weight"].pop_back();
        CHECK_FAILS(file.decode(), "101 bytes");
    }
    SUBCASE("no scales") {
        file.floats.erase("weight.absmax");
        CHECK_FAILS(file.decode(), "no tensor weight.absmax");
    }
    SUBCASE("other values for the codes") {
        file.floats["weight.quant_map"][3] = -0.4F;
        CHECK_FAILS(file.decode(), "quant_map", "nf4");
    }
    SUBCASE("another quantizer") {
        Cpu<> cpu;
        const TempFolder folder;
        copy_peer_model("llama", {{"quantization_config", {{"quant_method", "gptq"}}}}, folder);
        CHECK_FAILS(load<AnyDecoder>(cpu, folder.path()), "quantization_config", "gptq");
    }
}

}  // namespace graft::test
