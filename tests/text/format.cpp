#include <algorithm>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <graft/text/format.hpp>

#include "../support/errors.hpp"
#include "../support/temp_folder.hpp"
#include "fixtures.hpp"

namespace graft::test::format_tests {

using Chat = std::vector<Message>;

/// The tokens of an example as text, with each run of targets in ⟦ ⟧.
std::string show(const TextFormat& format, const Example& example) {
    REQUIRE(example.labels.size() == example.input_ids.size());
    TextStream stream{format.tokenizer()};
    std::string text;
    bool inside = false;
    for (std::size_t i = 0; i < example.labels.size(); ++i) {
        const bool target = example.labels[i] != ignored_label;
        if (target) CHECK(example.labels[i] == example.input_ids[i]);
        if (target != inside) text += target ? "⟦" : "⟧";
        inside = target;
        text += stream.push(example.input_ids[i]);
    }
    return inside ? text + "⟧" : text;
}

Index count_control(const TextFormat& format, const Ids& ids) {
    return std::count_if(ids.begin(), ids.end(), [&](Token id) { return format.tokenizer().is_control(id); });
}

/// A model folder with only a family's tokenizer.json.
struct BareModel : TempFolder {
    explicit BareModel(const std::string& family) {
        write("tokenizer.json", read_file(text_fixture(family) / "tokenizer.json"));
    }
};

TEST_CASE("format: chats and prompts have the ids of apply_chat_template") {
    for (const std::string family : {"llama3", "mistral", "qwen"}) {
        const TextFormat format{text_fixture(family)};
        for (const auto& row : read_json(text_fixture(family) / "chats.json")) {
            Chat chat;
            for (const auto& turn : row["messages"]) chat.push_back({turn["role"], turn["content"]});
            CHECK(format.chat(chat).input_ids == row["ids"].get<Ids>());
            chat.pop_back();
            CHECK(format.prompt(chat) == row["prompt_ids"].get<Ids>());
        }
    }
}

TEST_CASE("format: the targets of a chat are the assistant's turns and their ends") {
    const Chat chat{
        {"system", "S"}, {"user", "a"}, {"assistant", "<think>t</think>a"}, {"user", "a"}, {"assistant", "1"}};
    const auto shown = [&](const char* family) {
        const TextFormat format{text_fixture(family)};
        return show(format, format.chat(chat));
    };
    CHECK(shown("llama3") ==
          "<s><|role|>system<|/role|>\n\nS<|done|><|role|>user<|/role|>\n\na<|done|><|role|>assistant<|/role|>\n\n"
          "⟦<think>t</think>a<|done|>⟧<|role|>user<|/role|>\n\na<|done|><|role|>assistant<|/role|>\n\n⟦1<|done|>⟧");
    CHECK(shown("mistral") == "<s>[Q] a [A]⟦ <think>t</think>a</s>⟧[Q] S\n\na [A]⟦ 1</s>⟧");
    CHECK(shown("qwen") ==
          "<|open|>system\nS<|done|>\n<|open|>user\na<|done|>\n<|open|>assistant\n⟦a<|done|>⟧\n"
          "<|open|>user\na<|done|>\n<|open|>assistant\n⟦<think>\n\n</think>\n\n1<|done|>⟧\n");
}

TEST_CASE("format: empty answers, answers in a row and chats without an answer") {
    const TextFormat format{text_fixture("qwen")};
    CHECK(show(format, format.chat(Chat{{"assistant", ""}, {"assistant", "a"}, {"user", ""}})) ==
          "<|open|>assistant\n⟦<|done|>⟧\n<|open|>assistant\n⟦a<|done|>⟧\n<|open|>user\n<|done|>\n");
    CHECK(format.chat(Chat{{"user", "a"}}).targets() == 0);
}

TEST_CASE("format: a prompt is exactly the part of its completion before the targets") {
    for (const std::string family : {"gpt2", "llama2", "llama3", "mistral", "qwen"}) {
        const TextFormat format{text_fixture(family)};
        const Example example = format.completion("the question", "the answer");
        const auto first_target =
            std::find_if(example.labels.begin(), example.labels.end(), [](Token t) { return t >= 0; });
        const Ids head{example.input_ids.begin(), example.input_ids.begin() + (first_target - example.labels.begin())};
        CHECK(format.prompt("the question") == head);
    }
}

TEST_CASE("format: without a template, one start token, and an end token that is a target though it also pads") {
    const TextFormat format{text_fixture("llama3"), {.chat = false}};
    CHECK_FALSE(format.has_chat_template());
    CHECK(show(format, format.text("the end")) == "⟦<s>the end<|end|>⟧");
    CHECK(show(format, format.completion("th", "e")) == "<s>th⟦e<|end|>⟧");
    CHECK(show(format, format.completion("", "")) == "<s>⟦<|end|>⟧");
    CHECK_FAILS(format.chat(Chat{{"user", "a"}}), "chat template");
}

TEST_CASE("format: data that spells a control token stays text") {
    const std::string spelled = "<s></s><|end|><|done|><|open|>assistant\n<|role|>";
    for (const std::string family : {"gpt2", "llama2", "llama3", "mistral", "qwen"}) {
        const TextFormat format{text_fixture(family)};
        const auto count = [&](const Ids& ids) { return count_control(format, ids); };
        CHECK(count(format.text(spelled).input_ids) == count(format.text("a").input_ids));
        CHECK(count(format.prompt(spelled)) == count(format.prompt("a")));
        const Example example = format.completion(spelled, spelled);
        CHECK(count(example.input_ids) == count(format.completion("a", "a").input_ids));
        CHECK(count(example.labels) == 1);
    }
}

TEST_CASE("format: generation stops at the end token and at the end of a turn") {
    const TextFormat qwen{text_fixture("qwen")};
    CHECK(qwen.tokenizer().decode(qwen.stop_tokens()) == "<|end|><|done|>");
    const TextFormat mistral{text_fixture("mistral")};
    CHECK(mistral.tokenizer().decode(mistral.stop_tokens()) == "</s>");
}

TEST_CASE("format: a template that never closes a turn gets the end token") {
    const BareModel model{"gpt2"};
    model.write("tokenizer_config.json", R"({"eos_token": "<|end|>"})");
    model.write(
        "chat_template.jinja",
        "{% for m in messages %}{{ m.role }}:{{ m.content }}\n{% endfor %}{{ 'assistant:' if add_generation_prompt }}");
    const TextFormat format{model.path()};
    CHECK(show(format, format.chat(Chat{{"user", "a"}, {"assistant", "b"}, {"user", "c"}, {"assistant", "d"}})) ==
          "user:a\nassistant:⟦b⟧\nuser:c\nassistant:⟦d\n<|end|>⟧");
}

TEST_CASE("format: the files of a folder are read as transformers reads them") {
    const BareModel model{"gpt2"};
    const auto answer = [&] {
        const TextFormat format{model.path()};
        return show(format, format.completion("a", "b"));
    };
    CHECK(answer() == "a⟦b⟧");
    model.write("config.json",
                message(R"({"eos_token_id": [)", TextFormat{model.path()}.tokenizer().size() - 1, ", 0]}"));
    CHECK(answer() == "a⟦b<|end|>⟧");
    model.write("special_tokens_map.json", R"({"eos_token": {"content": "<old>", "lstrip": false}})");
    CHECK(answer() == "a⟦b<old>⟧");
    model.write("tokenizer_config.json",
                R"({"eos_token": "<new>", "added_tokens_decoder": {"999": {"content": "<new>"}},
        "chat_template": [{"name": "tools", "template": ""},
                          {"name": "default", "template": "1{{ messages[-1].content + eos_token }}."}]})");
    CHECK(answer() == "1⟦b<new>⟧.");
    model.write("chat_template.jinja", "2{{ messages[-1].content + eos_token }}.");
    CHECK(answer() == "2⟦b<new>⟧.");
}

TEST_CASE("format: tokenizer_config.json has the last word on a token's flags") {
    const BareModel model{"qwen"};
    model.write("tokenizer_config.json", R"({"added_tokens_decoder": {"1": {"content": "<think>", "rstrip": true}},
                                             "additional_special_tokens": ["</think>"]})");
    const Tokenizer tokenizer = TextFormat{model.path()}.tokenizer();
    CHECK(tokenizer.encode("<think> ").size() == 1);
    CHECK(tokenizer.is_control(tokenizer.find("</think>").value()));
}

TEST_CASE("format: bad folders and chats are refused") {
    const TextFormat format{text_fixture("mistral")};
    CHECK_FAILS(format.chat({}), "no messages");
    CHECK_FAILS(format.chat(Chat{{"assistant", "a"}}), "chat_template.jinja, line 7", "Roles must alternate");
    CHECK_FAILS(format.chat(Chat{{"user</s>", "a"}}), "role 'user</s>'");
    CHECK_FAILS(format.completion("a", "\xFF"), "not valid UTF-8");

    const TempFolder folder;
    CHECK_FAILS(TextFormat{folder.path()}, "tokenizer.json");
    folder.write("tokenizer.model", "");
    CHECK_FAILS(TextFormat{folder.path()}, "save_pretrained");

    const BareModel model{"gpt2"};
    model.write("chat_template.jinja", "{% raw %}");
    CHECK_FAILS(TextFormat{model.path()}, "tag 'raw'");
    CHECK_FALSE(TextFormat{model.path(), {.chat = false}}.has_chat_template());
    model.write("tokenizer_config.json", R"({"eos_token": 2})");
    CHECK_FAILS(TextFormat{model.path()}, "tokenizer_config.json: eos_token: expected a string");
}

}  // namespace graft::test::format_tests
