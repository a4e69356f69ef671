// config.json, as transformers 4 and 5 write it. A field that changes the maths is honoured or refused by name.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/io/decoder_fields.hpp>
#include <graft/io/files.hpp>
#include <graft/io/json_field.hpp>
#include <graft/quant/format.hpp>

namespace graft {

/// The config.json of a Hugging Face folder.
class ModelConfig {
public:
    explicit ModelConfig(const std::filesystem::path& folder)
        : folder_(folder), json_(read_json(folder / "config.json")) {}

    const std::filesystem::path& folder() const { return folder_; }
    JsonField root() const { return {json_, (folder_ / "config.json").string()}; }
    std::string family() const { return root()["model_type"].text(); }

    /// Whether the config says that the weights are bf16.
    bool is_bf16() const { return root()["dtype"].text(root()["torch_dtype"].text("")) == "bfloat16"; }

    /// How the config says that the projections are quantized. The files decide, tensor by tensor.
    std::optional<Format> quantization() const {
        const JsonField fields = root()["quantization_config"];
        if (!fields.is_set()) return std::nullopt;
        const std::string method = fields["quant_method"].text("bitsandbytes");
        fields.expect(method == "bitsandbytes", method,
                      " is not supported; bitsandbytes is, and so is the original model");
        if (fields["load_in_8bit"].flag(false)) return Format::int8;
        const std::string codes = fields["bnb_4bit_quant_type"].text("fp4");
        fields["bnb_4bit_quant_type"].expect(codes == "nf4" || codes == "fp4", codes, " is not supported");
        if (fields["bnb_4bit_use_double_quant"].flag(false)) return codes == "nf4" ? Format::nf4 : Format::fp4;
        return codes == "nf4" ? Format::plain_nf4 : Format::plain_fp4;
    }

    /// Whether the files keep this tensor as [inputs, outputs], as they do GPT-2's projections unless quantized.
    bool stores_transposed(std::string_view name) const { return family() == "gpt2" && names_conv1d_weight(name); }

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
        const DecoderConfig config = detail::read_decoder(fields);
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
