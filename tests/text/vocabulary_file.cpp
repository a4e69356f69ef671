#include <fstream>
#include <string>

#include <doctest/doctest.h>

#include <graft/text/format.hpp>

#include "../support/errors.hpp"
#include "../support/temp_folder.hpp"
#include "fixtures.hpp"

namespace graft::test::vocabulary_file_tests {

TEST_CASE("vocab.txt: ids equal those of transformers") {
    for (const std::string family : {"bert_cased", "bert_accents", "esm"}) {
        const TextFormat format{text_fixture(family)};
        for (const auto& row : read_json(text_fixture(family) / "texts.json")) {
            const std::string text = row["text"];
            CAPTURE(family);
            CAPTURE(text);
            CHECK(format.tokenizer().encode(text) == row["ids"].get<Ids>());
        }
    }
}

TEST_CASE("vocab.txt: one that is damaged, or another family's, is refused") {
    const TempFolder folder;
    const auto write = [&](const char* name, const char* text) { std::ofstream{folder.path() / name} << text; };
    write("vocab.txt", "[UNK]\r\n[CLS]\r\n[SEP]\r\nhi\r\n");
    CHECK(TextFormat{folder.path()}.tokenizer().encode("Hi ho") == Ids{1, 3, 0, 2});
    write("vocab.txt", "[UNK]\n[CLS]\n");
    CHECK_FAILS(TextFormat{folder.path()}, "'[SEP]' is not in vocab.txt");
    write("vocab.txt", "[UNK]\n[CLS]\n[SEP]\na\na\n");
    CHECK_FAILS(TextFormat{folder.path()}, "lists 'a' twice");
    write("added_tokens.json", R"({"new": 5})");
    CHECK_FAILS(TextFormat{folder.path()}, "added_tokens.json");
    write("tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})");
    CHECK_FAILS(TextFormat{folder.path()}, "BertJapaneseTokenizer");
}

TEST_CASE("format: a text to classify keeps its closing token when it is cut") {
    const TextFormat format{text_fixture("esm")};
    CHECK(format.classification("LAGV", 6, 2) == Example{{0, 4, 5, 6, 7, 2}, {}, 2});
    CHECK(format.classification("LAGV", 5) == Example{{0, 4, 5, 6, 2}});
    CHECK(format.classification("L<eos>A", 9).input_ids == Ids{0, 4, 3, 5, 2});
    CHECK_FAILS(format.classification("LAGV", 2), "2 tokens leave no room");
}

TEST_CASE("format: the date that a template writes can be fixed") {
    const TempFolder folder;
    std::filesystem::copy(text_fixture("gpt2/tokenizer.json"), folder.path());
    std::ofstream{folder.path() / "chat_template.jinja"} << "{{ strftime_now('%a %F %H:%M') }}";
    const auto written = [&](const std::string& date) {
        const TextFormat format{folder.path(), {.date = date}};
        return format.tokenizer().decode(format.prompt("a"));
    };
    CHECK(written("2024-02-29") == "Thu 2024-02-29 00:00");
    const std::string before = today();
    const std::string day = written("").substr(4, 10);
    CHECK((day == before || day == today()));
    for (const char* bad : {"2023-02-29", "2024-02-01x", "today"}) CHECK_FAILS(written(bad), bad, "is not a date");
}

}  // namespace graft::test::vocabulary_file_tests
