#include <algorithm>
#include <array>
#include <fstream>
#include <future>
#include <random>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <graft/text/tokenizer.hpp>

#include "../support/errors.hpp"
#include "../support/temp_folder.hpp"
#include "fixtures.hpp"

namespace graft::test::tokenizer_tests {

Tokenizer load(const std::string& family) { return Tokenizer{text_fixture(family) / "tokenizer.json"}; }

/// A family's tokenizer after a JSON merge patch.
Tokenizer patched(const std::string& family, std::string_view patch) {
    nlohmann::json contents = read_json(text_fixture(family) / "tokenizer.json");
    contents.merge_patch(nlohmann::json::parse(patch));
    return {contents, "patched.json"};
}

Tokenizer splitting_at(const std::string& regex) {
    const nlohmann::json split{{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", regex}}}};
    return patched("mistral",
                   message(R"({"pre_tokenizer": {"replacement": null, "prepend_scheme": null, "split": null,)",
                           split.dump().substr(1), '}'));
}

std::string random_text(std::mt19937& rng) {
    constexpr std::array pieces{" ", "  ", "\n", "the", "'s", "123", "<s>", "<|end|>", "<|", "é", "你好", "🙂"};
    std::string text = "x";
    for (auto count = rng() % 30; count > 0; --count) {
        text += pieces[rng() % pieces.size()];
        utf8::append(text, static_cast<char32_t>(rng() % 2 == 0 ? rng() % 0x800 : 0xE000 + rng() % 0x102000));
    }
    return text;
}

TEST_CASE("tokenizer: ids and decoded text equal those of the tokenizers library") {
    for (const std::string family :
         {"gpt2", "smollm2", "llama2", "mistral", "llama3", "qwen", "flags", "cuts", "bert"}) {
        const Tokenizer tokenizer = load(family);
        for (const auto& row : read_json(text_fixture(family) / "texts.json")) {
            const std::string text = row["text"];
            const Ids ids = row["ids"];
            CAPTURE(family);
            CAPTURE(text);
            CHECK(tokenizer.encode(text) == ids);
            CHECK(tokenizer.encode(text, {.literal = true}) == row.value("literal_ids", ids));
            CHECK(tokenizer.decode(ids) == row["decoded"].get<std::string>());
        }
    }
}

TEST_CASE("tokenizer: random text survives a round trip, in whole characters and without control tokens") {
    std::mt19937 rng{1};
    for (const std::string family : {"gpt2", "smollm2", "llama2", "mistral", "llama3"}) {
        const Tokenizer tokenizer = load(family);
        TextStream stream{tokenizer};
        for (int trial = 0; trial < 100; ++trial) {
            const std::string text = random_text(rng);
            const Ids ids = tokenizer.encode(text, {.surround = false, .literal = true});
            CHECK(std::none_of(ids.begin(), ids.end(), [&](Token id) { return tokenizer.is_control(id); }));
            std::string streamed;
            for (const Token id : ids) {
                const std::string piece = stream.push(id);
                utf8::require_valid(piece, "a streamed piece");
                streamed += piece;
            }
            CHECK(streamed + stream.finish() == text);
        }
    }
}

TEST_CASE("tokenizer: a stream holds back an unfinished character and replaces invalid bytes") {
    const Tokenizer tokenizer = load("llama2");
    const auto byte = [&](unsigned char value) { return tokenizer.find(tokenization::to_byte_token(value)).value(); };
    TextStream stream{tokenizer};
    CHECK(stream.push(byte(0xE2)).empty());
    CHECK(stream.push(byte(0x82)).empty());
    CHECK(stream.push(byte(0xAC)) == "€");
    CHECK(stream.push(byte(0xFF)) == "\uFFFD");
    CHECK(stream.push(byte(0xE2)).empty());
    CHECK(stream.push(byte('a')) == "\uFFFDa");
    CHECK(stream.push(static_cast<Token>(tokenizer.size())).empty());
    CHECK(stream.push(byte(0xF0)).empty());
    CHECK(stream.finish() == "\uFFFD");
    CHECK_FAILS(stream.push(-1), "no token has the id -1");
}

TEST_CASE("tokenizer: invalid UTF-8 is refused") {
    const Tokenizer tokenizer = load("gpt2");
    for (const char* bytes :
         {"\x80", "\xC0\x80", "\xE0\x80\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82", "\xC3("}) {
        CHECK_FAILS(tokenizer.encode(message("ab", bytes)), "not valid UTF-8 at byte 2");
    }
}

// Each of these would take many minutes if some stage were quadratic.
TEST_CASE("tokenizer: very long words, runs of spaces and runs of marks") {
    const Tokenizer tokenizer = load("qwen");
    for (const std::string& text : {repeat_text("the", 100'000), repeat_text(" ", 300'000),
                                    "x" + repeat_text("\u0323", 75'000) + repeat_text("\u0301", 75'000)}) {
        CHECK((tokenizer.decode(tokenizer.encode(text)) == text));
    }
    CHECK((tokenizer.encode("x" + repeat_text("\u0301\u0323", 75'000)) ==
           tokenizer.encode("x" + repeat_text("\u0323", 75'000) + repeat_text("\u0301", 75'000))));
}

TEST_CASE("tokenizer: threads share one") {
    const Tokenizer tokenizer = load("llama3");
    std::mt19937 rng{2};
    const std::string text = repeat_text(random_text(rng), 200);
    std::vector<std::future<Ids>> results(4);
    for (auto& result : results) result = std::async(std::launch::async, [&] { return tokenizer.encode(text); });
    for (auto& result : results) CHECK(result.get() == tokenizer.encode(text));
}

TEST_CASE("tokenizer: positions are located at the first token that they have not settled") {
    const Tokenizer tokenizer = load("gpt2");
    const std::string text = "the the<|end|><|end|>";
    const auto [ids, indices] =
        tokenizer.locate(text, std::array{ByteRange{14, 21}}, std::array<std::size_t, 5>{0, 3, 4, 7, 21});
    const std::size_t word = tokenizer.encode("the").size();
    CHECK(indices == std::vector<std::size_t>{0, word, word, word + 1, ids.size()});
    CHECK(std::count(ids.begin(), ids.end(), tokenizer.find("<|end|>")) == 1);
}

TEST_CASE("tokenizer: literal text makes no control token through merges or through the normalizer") {
    const Tokenizer merging = patched("llama3", R"({"added_tokens": [{"content": "Ġthe", "special": true}],
                                                    "post_processor": null})");
    CHECK(merging.encode(" the", {.literal = true}).size() > 1);

    const Tokenizer normalizing =
        patched("qwen", R"({"added_tokens": [{"content": "<é>", "special": true, "normalized": true}]})");
    const Ids ids = normalizing.locate("e\u0301<e\u0301><e\u0301>", std::array{ByteRange{0, 8}}, {}).ids;
    CHECK(std::count(ids.begin(), ids.end(), normalizing.find("<é>")) == 1);
    CHECK(normalizing.is_control(ids.back()));
}

TEST_CASE("tokenizer: merges may be written as strings") {
    nlohmann::json contents = read_json(text_fixture("gpt2/tokenizer.json"));
    for (auto& pair : contents["model"]["merges"]) pair = pair[0].get<std::string>() + " " + pair[1].get<std::string>();
    CHECK(Tokenizer{contents, "old.json"}.encode("the other answer") == load("gpt2").encode("the other answer"));
}

TEST_CASE("tokenizer: what is unsupported or damaged is refused by name") {
    const std::vector<std::array<const char*, 2>> cases{
        {R"({"model": {"type": "Unigram"}})", "model: the type Unigram"},
        {R"({"model": {"dropout": 0.1}})", "dropout"},
        {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
        {R"({"model": {"novelty": 1}})", "novelty"},
        {R"({"model": {"unk_token": "<?>"}})", "'<?>' is not in the vocabulary"},
        {R"({"model": {"merges": [["t", "zzz"]]}})", "model.merges: 'tzzz'"},
        {R"({"model": {"merges": [7]}})", "expected pairs"},
        {R"({"model": {"merges": ["th"]}})", "'th' is not a pair"},
        {R"({"model": {"vocab": {"new": -1}}})", "the id of 'new'"},
        {R"({"model": {"vocab": {"new": {"vocab": [1]}}}})", "the id of 'new'"},
        {R"({"model": {"merges": [["t", ["h"]]]}})", "model.merges: expected pairs"},
        {R"({"model": {"merges": {}}})", "model.merges: expected a list"},
        {R"({"model": {"vocab": {"new": 0}}})", "the same id"},
        {R"({"model": {"vocab": []}})", "model.vocab: expected an object"},
        {R"({"model": null})", "model: expected an object"},
        {R"({"truncation": {"max_length": 8}})", "truncation"},
        {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}})", "normalizers[0]: the type Nmt"},
        {R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace"},
        {R"({"pre_tokenizer": {"use_regex": "no"}})", "use_regex: expected true or false"},
        {R"({"post_processor": {"type": "RobertaProcessing"}})", "RobertaProcessing"},
        {R"({"post_processor": {"type": "TemplateProcessing", "single": []}})", "exactly once"},
        {R"({"decoder": {"type": "CTC"}})", "CTC"},
        {R"({"decoder": {"type": "Strip"}})", "Strip is not supported at this place"},
        {R"({"added_tokens": [{"id": 9999, "content": "<x>"}]})", "the id of '<x>' should be"},
    };
    const TempFolder folder;
    for (const auto& bad : cases) {
        CHECK_FAILS(patched("gpt2", bad[0]), "patched.json", bad[1]);
        // From a file, the vocabulary and the merges never become a tree.
        nlohmann::json contents = read_json(text_fixture("gpt2/tokenizer.json"));
        contents.merge_patch(nlohmann::json::parse(bad[0]));
        std::ofstream{folder / "patched.json"} << contents;
        CHECK_FAILS(Tokenizer{folder / "patched.json"}, "patched.json", bad[1]);
    }
}

TEST_CASE("tokenizer: the last of a file's repeated keys counts, and only the model's own tables are read") {
    const TempFolder folder;
    write_file(folder / "tokenizer.json", R"({"model": {"vocab": {"x": 0}, "merges": ["x x"]},
        "model": {"merges": [["b", "a"]], "vocab": {"y": 0}, "merges": [["a", "b"]],
                  "vocab": {"a": 7, "b": 0, "ab": 2, "a": 1}},
        "version": {"vocab": {"z": 0}, "model": {"vocab": {"z": 0}, "merges": [1]}}, "decoder": {"type": "Fuse"}})");
    const Tokenizer tokenizer{folder / "tokenizer.json"};
    CHECK(tokenizer.size() == 3);
    CHECK(tokenizer.encode("baab") == std::vector<Token>{0, 1, 2});
}

TEST_CASE("tokenizer: expressions that PCRE2 would read differently are refused") {
    CHECK_FAILS(splitting_at(R"(\w+)"), R"('\w')");
    CHECK_FAILS(splitting_at("[a[b]]"), "'[b'");
    CHECK_FAILS(splitting_at("a{1,2}+"), "'}+'");
    CHECK_FAILS(splitting_at("(a"), "pattern.Regex", "parenthesis");
    CHECK_FAILS(splitting_at("a*").encode("b"), "matches the empty string");
}

}  // namespace graft::test::tokenizer_tests
