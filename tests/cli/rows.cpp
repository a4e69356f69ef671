#include "cli/rows.hpp"

#include <filesystem>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace graft::test::rows {

using cli::ChatRow;
using cli::CompletionRow;
using cli::Row;
using cli::TextRow;

/// A row as a value that can be compared and printed.
nlohmann::json show(const Row& row) {
    if (const auto* text = std::get_if<TextRow>(&row)) return {"text", text->text};
    if (const auto* pair = std::get_if<CompletionRow>(&row)) return {"completion", pair->prompt, pair->completion};
    if (const auto* tokens = std::get_if<Example>(&row)) return {"tokens", tokens->input_ids, tokens->labels};
    auto turns = nlohmann::json::array();
    for (const Message& turn : std::get<ChatRow>(row).messages) turns.push_back({turn.role, turn.content});
    return turns;
}

std::string show(const std::vector<Row>& rows) {
    std::string text;
    for (const Row& row : rows) text += show(row).dump() + '\n';
    return text;
}

struct Contents {
    std::vector<Index> lines;
    std::vector<Row> rows;
};

Contents read(std::string_view bytes) {
    const TempFolder folder;
    cli::RowReader reader{folder.write("data.jsonl", bytes)};
    Contents contents;
    while (const auto next = reader.next()) {
        contents.lines.push_back(next->line);
        contents.rows.push_back(next->row);
    }
    return contents;
}

TEST_CASE("rows: each kind is told by its keys") {
    const Contents contents = read(R"({"text": " café\n", "id": 7, "labels": ["spam"]}
{"prompt": "2+2?", "completion": "4"}
{"prompt": "Hi", "messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": ""}]}
{"input_ids": [5, 0, 2147483647], "attention_mask": [1, 1, 1]}
{"input_ids": [5, 6], "labels": [-100, 6]})");
    CHECK(contents.lines == std::vector<Index>{1, 2, 3, 4, 5});
    CHECK(show(contents.rows) ==
          show(std::vector<Row>{TextRow{" café\n"}, CompletionRow{"2+2?", "4"},
                                ChatRow{{{"user", "Hi"}, {"assistant", ""}}},
                                Example{{5, 0, 2147483647}, {5, 0, 2147483647}}, Example{{5, 6}, {-100, 6}}}));
    CHECK(read("").rows.empty());
}

TEST_CASE("rows: a file as people save it gives the rows of a clean one") {
    const std::string mark = "\xef\xbb\xbf";
    const Contents contents =
        read(message(mark, "\r\n", R"({"Prompt": "a", "COMPLETION ": "b", "text": null})", " \r\n\t\r\n", mark,
                     R"({"messages": [{"Role": "User", "content": "c", "tool_calls": null}], "prompt": null})", "\r",
                     R"({"input_ids": [1], "labels": null})", "\n\n"));
    CHECK(contents.lines == std::vector<Index>{2, 4, 5});
    CHECK(show(contents.rows) ==
          show(std::vector<Row>{CompletionRow{"a", "b"}, ChatRow{{{"user", "c"}}}, Example{{1}, {1}}}));
}

TEST_CASE("rows: a line or its ending may straddle two blocks of the file") {
    for (std::size_t size = 65'520; size < 65'530; ++size) {
        const std::string text(size, 'x');
        const Contents contents = read(message(R"({"text":")", text, "\"}\r\n", R"({"text":"y"})"));
        CHECK(contents.lines == std::vector<Index>{1, 2});
        CHECK(show(contents.rows) == show(std::vector<Row>{TextRow{text}, TextRow{"y"}}));
    }
}

TEST_CASE("rows: a bad row is refused with its file, line and cause") {
    const auto refused = [](std::string_view row, std::string_view cause) {
        CAPTURE(cause);
        CHECK_FAILS(read(message("{\"text\": \"fine\"}\n\n", row)), "data.jsonl, line 3", cause);
    };
    refused(R"({"text": "cut)", "not valid JSON: column 14");
    refused("{\"text\": \"caf\xe9\"}", "UTF-8");
    refused(R"({"text": "a"} {"text": "b"})", "expected end of input");
    refused(R"([{"text": "a"}])", "not a JSON array");
    refused(R"({"text": "a", "score": NaN})", R"("score": NaN})");
    refused("{\n", "spread over several");
    refused(R"("words")", "expected a JSON object, not a string");
    refused(R"({"question": "a", "answer": "b"})", R"(but this has "answer", "question")");
    refused(R"({"text": null})", "no values");
    refused(R"({"text": 4})", "must be a string, not 4");
    refused(R"({"text": "a", "text": "b"})", "appears twice");
    refused(R"({"text": "a", "Text": "b"})", "two keys");
    refused(R"({"text": "a", "input_ids": [1]})", R"(both "text" and "input_ids")");
    refused(R"({"text": "a", "prompt": "b"})", R"(both "text" and "prompt")");
    refused(R"({"prompt": "a"})", R"("completion" is missing)");
    refused(R"({"completion": "a"})", R"("prompt" is missing)");
    refused(R"({"messages": []})", "is empty");
    refused(R"({"messages": "hi"})", "must be a list");
    refused(R"({"messages": [{"role": "user", "content": "a"}, {"role": "user"}]})", R"(message 2: "content")");
    refused(R"({"messages": [{"role": "gpt", "content": "a"}]})", R"(the role "gpt")");
    refused(R"({"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]})", "tool_calls");
    refused(R"({"input_ids": [1, -100]})", "input_ids[1] is -100");
    refused(R"({"input_ids": [1.5]})", "input_ids[0] is 1.5");
    refused(R"({"input_ids": [4294967297]})", "input_ids[0] is 4294967297");
    refused(R"({"input_ids": [1], "labels": [-1]})", "labels[0] is -1");
    refused(R"({"input_ids": [1, 2], "labels": [2]})", "2 input_ids but 1 labels");
    refused(R"({"input_ids": [1, 0], "attention_mask": [1, 0]})", "padding");
    refused(std::string(100'000, '['), "not a JSON array");
    refused("{\"a\":" + std::string(100'000, '['), "nested more than");
}

TEST_CASE("rows: a file that is not JSON Lines is refused") {
    CHECK_FAILS(read({"\xff\xfe{\0}\0", 6}), "line 1", "UTF-16");
    CHECK_FAILS(read("version https://git-lfs.github.com/spec/v1\n"), "Git LFS");

    const TempFolder folder;
    CHECK_FAILS(cli::RowReader{folder / "absent.jsonl"}, "absent.jsonl", "No such file");
    std::filesystem::resize_file(folder.write("endless", ""), cli::max_line_bytes + 1);
    CHECK_FAILS(cli::RowReader{folder / "endless"}.next(), "line 1", "limit of 64 MiB");
}

}  // namespace graft::test::rows
