// A tiny model and some data in a temporary folder, and the command run on them in this process.
#pragma once

#include <functional>
#include <initializer_list>
#include <sstream>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <graft/io/safetensors_index.hpp>
#include <graft/io/safetensors_writer.hpp>
#include <graft/models/weight_source.hpp>

#include "cli/command.hpp"
#include "support/temp_folder.hpp"

namespace graft::test {

using Arguments = std::vector<std::string>;

struct Outcome {
    int status;
    std::string out;
    std::string err;

    bool says(std::string_view words) const { return err.find(words) != std::string::npos; }
};

/// Checks an outcome's exit status, and that standard error has each of the strings that follow.
#define CHECK_ENDS(expression, expected_status, ...)                                                        \
    do {                                                                                                    \
        const ::graft::test::Outcome ended = (expression);                                                  \
        INFO(ended.err);                                                                                    \
        CHECK(ended.status == (expected_status));                                                           \
        for (const char* words : std::initializer_list<const char*>{__VA_ARGS__}) CHECK(ended.says(words)); \
    } while (false)

/// The current folder for as long as it lives. It holds `model`, with a chat template, and `data.jsonl`.
class Workspace : public TempFolder {
public:
    static constexpr Index vocabulary = 401;
    static constexpr Index hidden = 24;
    /// Changes a tensor before it is written.
    using Edit = std::function<void(const std::string& name, std::vector<float>& values)>;

    Workspace() {
        std::filesystem::current_path(path());
        write_model("model", [](const std::string&, std::vector<float>&) {});
        std::string rows;
        for (int i = 0; i < 10; ++i) {
            rows += message(R"({"prompt": "Count to )", i, R"(", "completion": "no)", std::string(i, '!'), "\"}\n");
        }
        write("data.jsonl", rows);
    }
    ~Workspace() { std::filesystem::current_path(previous_); }

    void write_model(const std::filesystem::path& folder, const Edit& edit) const {
        write(folder / "config.json", R"({"model_type": "llama", "vocab_size": 401, "hidden_size": 24,
            "intermediate_size": 40, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1})");
        write(folder / "chat_template.jinja",
              "{% for m in messages %}{{ m.role }}:\n{{ m.content }}<|end|>\n{% endfor %}"
              "{% if add_generation_prompt %}assistant:\n{% endif %}");
        for (const std::string file : {"tokenizer.json", "tokenizer_config.json"}) {
            write(folder / file, read_file(GRAFT_FIXTURES "/text/smollm2/" + file));
        }

        std::vector<SafetensorsWriter::Entry> entries;
        const auto add = [&](const std::string& prefix, const Arguments& names, const std::vector<Index>& shape) {
            for (const std::string& name : names)
                entries.push_back({message(prefix, name, ".weight"), DType::f32, shape});
        };
        add("", {"model.embed_tokens", "lm_head"}, {vocabulary, hidden});
        add("model.", {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"}, {hidden});
        add("model.layers.0.self_attn.", {"q_proj", "o_proj"}, {hidden, hidden});
        add("model.layers.0.self_attn.", {"k_proj", "v_proj"}, {hidden / 2, hidden});
        add("model.layers.0.mlp.", {"gate_proj", "up_proj"}, {40, hidden});
        add("model.layers.0.mlp.", {"down_proj"}, {hidden, 40});

        SafetensorsWriter file{folder / weights_file, entries};
        RandomWeights source{1, 0.3};
        for (const auto& [name, dtype, extents] : entries) {
            const Shape shape = extents.size() == 1 ? Shape{extents[0]} : Shape{extents[0], extents[1]};
            std::vector<float> values(shape.size());
            source.open(name, shape);
            source.read(name, 0, values);
            edit(name, values);
            file.write(std::as_bytes(std::span{values}));
        }
        file.commit();
    }

    /// `line` is split at spaces, and `more` is passed as it is.
    static Outcome run(const std::string& line, const Arguments& more = {},
                       std::stringbuf&& errors = std::stringbuf{}) {
        Arguments arguments;
        std::istringstream words{line};
        for (std::string word; words >> word;) arguments.push_back(word);
        arguments.insert(arguments.end(), more.begin(), more.end());
        std::ostringstream out;
        std::ostream err{&errors};
        cli::Console console{out, err, false};
        const int status = cli::run_command(arguments, console);
        return {status, out.str(), errors.str()};
    }

    /// What a call that must succeed gives with --json.
    static nlohmann::json result(const std::string& line, Arguments more = {}) {
        more.emplace_back("--json");
        const Outcome outcome = run(line, more);
        REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
        return nlohmann::json::parse(outcome.out);
    }

    static double loss(const std::string& line) { return result(line)["loss"]; }

private:
    std::filesystem::path previous_ = std::filesystem::current_path();
};

}  // namespace graft::test
