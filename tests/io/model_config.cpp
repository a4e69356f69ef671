#include <doctest/doctest.h>

#include <graft/io/model_config.hpp>

#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace graft::test {

namespace {

/// The config of a model of this family that has these fields, written without their braces.
DecoderConfig decoder_config_of(std::string_view family, std::string_view fields = R"("use_cache": true)") {
    const TempFolder folder;
    folder.write("config.json", message(R"({"model_type": ")", family, R"(", )", fields, "}"));
    return ModelConfig{folder.path()}.decoder();
}

}  // namespace

TEST_CASE("rotary fields are read as transformers 4 and 5 write them") {
    const auto rotary = [](std::string_view fields) {
        return decoder_config_of("llama", fields).rotary.frequencies(4);
    };
    const std::vector<float> linear{0.25F, 0.015625F};
    CHECK(rotary(R"("rope_theta": 256, "rope_scaling": null)") == std::vector{1.F, 0.0625F});
    CHECK(rotary(R"("rope_parameters": {"rope_theta": 256, "rope_type": "default"})") == std::vector{1.F, 0.0625F});
    CHECK(rotary(R"("rope_theta": 256, "rope_scaling": {"type": "linear", "factor": 4})") == linear);
    CHECK(rotary(R"("rope_parameters": {"rope_theta": 256, "rope_type": "linear", "factor": 4})") == linear);
    CHECK(rotary(R"("rope_theta": 256, "rope_scaling": {"rope_type": "linear", "factor": 4},
                    "rope_parameters": {"rope_type": "default"})") == linear);

    const std::string llama3 = R"("rope_theta": 256, "rope_scaling": {"rope_type": "llama3", "factor": 4,
        "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64})";
    CHECK(rotary(llama3) == std::vector{1.F, 0.015625F});
    CHECK(rotary(llama3 + R"(, "original_max_position_embeddings": 4)") == linear);
}

TEST_CASE("an absent field has its family's default, and a null one has none") {
    CHECK(decoder_config_of("mistral").window == 4096);
    CHECK(decoder_config_of("mistral", R"("sliding_window": null)").window == 0);
    CHECK(decoder_config_of("llama", R"("sliding_window": 7)").window == 0);
    CHECK(decoder_config_of("mistral").attention().kv_heads == 8);
    CHECK(decoder_config_of("llama").attention().kv_heads == 32);
    CHECK(decoder_config_of("mistral", R"("head_dim": null)").attention().head_dim == 128);
    CHECK(decoder_config_of("llama", R"("hidden_act": "gelu_pytorch_tanh")").activation == Activation::gelu_tanh);
}

TEST_CASE("Qwen and GPT-2 have defaults of their own") {
    CHECK(decoder_config_of("qwen2", R"("sliding_window": 7, "max_window_layers": 0)").attention().window == 0);
    const DecoderConfig windowed = decoder_config_of("qwen2", R"("use_sliding_window": true)");
    CHECK(windowed.attention(27).window == 0);
    CHECK(windowed.attention(28).window == 4096);
    CHECK(decoder_config_of("qwen3", R"("hidden_size": 1024)").attention().head_dim == 128);
    CHECK(decoder_config_of("gpt2").intermediate == 3072);
    CHECK(decoder_config_of("gpt2").residual_dropout == 0.1);
    CHECK(decoder_config_of("gpt2", R"("scale_attn_weights": false)").attention().scale == 1);
}

TEST_CASE("a config field that graft cannot honour is refused by name") {
    CHECK_FAILS(decoder_config_of("mamba"), "config.json", "model_type", "mamba");
    const std::vector<std::pair<std::string, std::string>> refused{
        {R"("rope_scaling": {"type": "dynamic", "factor": 2})", "dynamic"},
        {R"("rope_parameters": {"rope_type": "longrope", "factor": 2})", "longrope"},
        {R"("rope_parameters": {"rope_type": "yarn", "factor": 2})", "max_position_embeddings"},
        {R"("rope_parameters": {"full_attention": {"rope_theta": 5}})", "layer to layer"},
        {R"("rope_scaling": {"rope_type": "llama3", "factor": 2})", "low_freq_factor"},
        {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
        {R"("rope_parameters": {"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
        {R"("hidden_act": "mish")", "hidden_act"},
        {R"("attention_dropout": 1)", "dropout"},
        {R"("layer_types": ["full_attention", "sliding_attention"])", "layer_types"},
        {R"("is_causal": false)", "is_causal"},
        {R"("hidden_size": "large")", "hidden_size"},
        {R"("num_attention_heads": 0)", "number of heads"},
        {R"("num_key_value_heads": 5)", "5 key heads"},
        {R"("head_dim": 7)", "even head size"},
        {R"("num_hidden_layers": 1000000)", "number of layers"}};
    for (const auto& each : refused) CHECK_FAILS(decoder_config_of("mistral", each.first), "config.json", each.second);
    CHECK_FAILS(decoder_config_of("gpt2", R"("add_cross_attention": true)"), "add_cross_attention");
    CHECK_FAILS(decoder_config_of("gpt2", R"("n_head": 7)"), "divide", "768");
    CHECK_FAILS(decoder_config_of("qwen2", R"("layer_types": ["full_attention"])"), "layer_types", "each layer");
    CHECK_FAILS(decoder_config_of("qwen3", R"("num_hidden_layers": 1, "layer_types": ["sliding_attention"])"),
                "layer_types[0]", "use_sliding_window");
}

TEST_CASE("the stored type and the end tokens are read in either spelling") {
    const TempFolder folder;
    folder.write("config.json", R"({"torch_dtype": "bfloat16", "eos_token_id": 2})");
    CHECK(ModelConfig{folder.path()}.is_bf16());
    CHECK(ModelConfig{folder.path()}.end_tokens() == std::vector<Token>{2});

    folder.write("config.json", R"({"torch_dtype": "bfloat16", "dtype": "float32", "eos_token_id": 2})");
    folder.write("generation_config.json", R"({"eos_token_id": [0, 9]})");
    CHECK_FALSE(ModelConfig{folder.path()}.is_bf16());
    CHECK(ModelConfig{folder.path()}.end_tokens() == std::vector<Token>{0, 9});
}

}  // namespace graft::test
