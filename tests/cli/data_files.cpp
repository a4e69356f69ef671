// Each format of data file, as people save it.
#include <string>
#include <variant>
#include <vector>

#include <doctest/doctest.h>

#include <graft/core/random.hpp>

#include "cli/rows.hpp"
#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace graft::test::data_files {

using cli::DataFormat;
using cli::DataOptions;
using cli::Quotes;

/// The texts of each row, joined by "|", and then what was left out.
std::string read(const std::string& name, std::string_view bytes, const DataOptions& options = {}) {
    const TempFolder folder;
    cli::RowReader reader{folder.write(name, bytes), options};
    std::string shown;
    while (const auto next = reader.next()) {
        const cli::Row* const row = &next->row;
        shown += '<';
        if (const auto* text = std::get_if<cli::TextRow>(row)) shown += text->text;
        if (const auto* pair = std::get_if<cli::CompletionRow>(row)) shown += pair->prompt + '|' + pair->completion;
        if (const auto* known = std::get_if<cli::LabelledRow>(row)) shown += known->text + '=' + known->label;
        if (const auto* chat = std::get_if<cli::ChatRow>(row)) {
            for (const Message& turn : chat->messages) shown += message(turn.role, ':', turn.content, '|');
        }
        shown += '>';
    }
    CHECK(!reader.next());
    for (const auto& [reason, tally] : reader.left_out()) {
        shown += message(' ', tally.count, ' ', reason, " from ", tally.first_line);
    }
    return shown;
}

const DataOptions zh_ja{.columns = {"zh", "ja"}, .prompt = "zh", .completion = "ja"};

TEST_CASE("data files: a CSV as people save it gives the rows of a clean one") {
    const std::string rows = "<a, \"b\"|one\ntwo><你好|こんにちは>";
    for (const char* file : {
             "prompt,completion\n\"a, \"\"b\"\"\",\"one\ntwo\"\n你好,こんにちは\n",
             "\xef\xbb\xbfprompt,completion\r\n\"a, \"\"b\"\"\",\"one\r\ntwo\"\r\n你好,こんにちは",
             "prompt,completion\r\"a, \"\"b\"\"\",\"one\rtwo\"\r\r  \r你好,こんにちは\r,\r",
             "prompt;completion\na, \"b\";\"one\ntwo\"\n你好;こんにちは\n;\n",
             "sep=~\nprompt~completion\na, \"b\"~\"one\ntwo\"\n你好~こんにちは\n",
             "prompt\tcompletion\n\"a, \"\"b\"\"\"\t\"one\ntwo\"\n你好\tこんにちは\n",
             ",COMPLETION , Prompt\u00a0,\n0, \"one\ntwo\" , \"a, \"\"b\"\"\",\n1, こんにちは ,你好,,\n",
         }) {
        CHECK(read("data.CSV", file) == rows);
    }
    CHECK(read("data.csv", "text\n\" kept \"\n") == "< kept >");
    CHECK(read("data.csv", "id;text\n1;a, text, b\n") == "<a, text, b>");
    CHECK(read("data.csv", "ВОПРОС\nда\n", {.text = "вопрос"}) == "<да>");
}

TEST_CASE("data files: rows of a table that give no example are counted") {
    CHECK(read("data.csv", "Survey, 2024\n\nBy;me\nprompt;completion\na;b\nc;\nPrompt;Completion\n;d\ne;\n") ==
          "<a|b> 2 above the header from 1 1 repeating the header from 7 2 with an empty completion from 6"
          " 1 with an empty prompt from 8");
    CHECK(read("data.csv", "task,input,completion\na,,b\n,,c\n", {.prompt = "{task}: {input}"}) ==
          "<a: |b> 1 with an empty prompt from 3");
}

TEST_CASE("data files: a table that cannot be read is refused with its line and cause") {
    CHECK_FAILS(read("t.csv", "prompt,completion\na,b\nc, d,e\n"), "t.csv, line 3", "3 cells", "double quotes");
    CHECK_FAILS(read("t.csv", "prompt,completion\n\"a\n\nb\",c\nd\n"), "line 5", "1 cell,");
    CHECK_FAILS(read("t.csv", "text,\nHello, world\n"), "line 2", "2 cells");
    CHECK_FAILS(read("t.csv", "prompt,completion\na,\"b\nc,d\n"), "line 2", "not closed");
    CHECK_FAILS(read("t.csv", "prompt,completion\n\"a\" b,c\n"), "line 2", "text follows", "--quotes text");
    CHECK_FAILS(read("t.csv", "Title\nq;a\nb;c\n"), "line 2", R"(has "q", "a")", "--columns");
    CHECK_FAILS(read("t.csv", "q,a\nb,c\n", {.prompt = "{q} {x}", .completion = "a"}), R"(no header has "x")", "\"q\"");
    CHECK_FAILS(read("t.csv", "text,text\na,b\n"), "line 2", "two keys");
    CHECK_FAILS(read("t.csv", "text\nfine\ncaf\xe9\n"), "line 3", "not valid UTF-8", "iconv");
    CHECK_FAILS(read("t.csv", {"\xff\xfet\0", 4}), "line 1", "UTF-16");
    CHECK_FAILS(read("t.txt", {"t\0e\0", 4}), "line 1", "zero bytes");
    CHECK_FAILS(read("t.dat", "prompt,completion\n"), "line 1", "--data-format");
    CHECK(read("t.csv", "").empty());
}

TEST_CASE("data files: --columns names those of a table without a header") {
    CHECK(read("t.tsv", "你好, 吗\tはい\n", zh_ja) == "<你好, 吗|はい>");
    CHECK(read("t.txt", "a\tb\t\n", zh_ja) == "<a|b>");
    CHECK(read("t.csv", "a, b;c\nd;e\n", zh_ja) == "<a, b|c><d|e>");
    CHECK(read("t.csv", "sep=;\na, b;c\n", zh_ja) == "<a, b|c>");
    CHECK(read("t.tsv", "ZH\tJA\na\tb\n", zh_ja) == "<a|b>");
    CHECK_FAILS(read("t.csv", "a, b;c\n", zh_ja), "more than one delimiter", "sep=;");
    CHECK_FAILS(read("t.tsv", "ja\tzh\na\tb\n", zh_ja), "line 1", "--columns ''");
    CHECK_FAILS(read("t.tsv", "a\tb\nc\td\te\n", zh_ja), "line 2", "3 cells");
}

TEST_CASE("data files: a TSV's quotes are text or enclose cells, as the whole file shows") {
    CHECK(read("t.tsv", "\"Hi\"\ta\n\"Hi,\" he said\tb\n", zh_ja) == "<\"Hi\"|a><\"Hi,\" he said|b>");
    CHECK(read("t.tsv", "\"open\ta\nb\tc\n", zh_ja) == "<\"open|a><b|c>");
    CHECK(read("t.tsv", "\"Hi\"\t5\" disk\n", zh_ja) == "<\"Hi\"|5\" disk>");
    CHECK(read("t.tsv", "\"a, b\"\tc\n\"\"\"d\"\"\"\te\n", zh_ja) == "<a, b|c><\"d\"|e>");
    CHECK(read("t.tsv", "a\t\"b\nc\"\n", zh_ja) == "<a|b\nc>");
    CHECK(read("t.tsv", "\"a\"\t\"b\"\n", zh_ja) == "<a|b>");
    CHECK(read("t.tsv", "\"id\"\t\"text\"\n1\t\"b\"\n") == "<b>");

    const std::string two_ways = "a\tb\nc\t\"open\nd\tclose\"\n";
    CHECK_FAILS(read("t.tsv", two_ways, zh_ja), "line 2", "--quotes");
    CHECK_FAILS(read("t.tsv", "5\" disk\ta\n\"\"\"b\"\"\"\tc\n", zh_ja), "line 2", "--quotes");
    DataOptions told = zh_ja;
    told.quotes = Quotes::text;
    CHECK(read("t.tsv", two_ways, told) == "<a|b><c|\"open><d|close\">");
    told.quotes = Quotes::csv;
    CHECK(read("t.tsv", two_ways, told) == "<a|b><c|open\nd\tclose>");
}

TEST_CASE("data files: any texts survive being written as CSV or as a JSON array") {
    Rng rng{5};
    const std::vector<std::string> pieces{"a", " ", ",", ";", "\t", "\"", "\n", "\\", "{", "}", "]", "語"};
    std::string table = "prompt,completion";
    std::string rows;
    auto array = nlohmann::json::array();
    // Enough of them to straddle blocks of the file.
    for (int row = 0; row < 4000; ++row) {
        auto& object = array.emplace_back();
        for (const std::string column : {"prompt", "completion"}) {
            std::string text;
            table += column == "prompt" ? "\r\n\"" : ",\"";
            for (auto left = 1 + rng.below(10); left > 0; --left) {
                const std::string& piece = pieces[rng.below(std::ssize(pieces))];
                text += piece;
                table += piece == "\"" ? "\"\"" : piece;
            }
            table += '"';
            rows += column == "prompt" ? '<' + text : '|' + text + '>';
            object[column] = text;
        }
    }
    CHECK(read("t.csv", table) == rows);
    CHECK(read("t.json", array.dump()) == rows);
}

TEST_CASE("data files: a JSON array") {
    CHECK(read("t.json", "\xef\xbb\xbf\r\n[\r\n {\r\n  \"Text\": \"a\"\r\n },\r\n{\"text\": \"b\"},]\r\n") == "<a><b>");
    CHECK(read("t.json", "[ ]").empty());
    CHECK_FAILS(read("t.json", "[\r{\"text\": \"a\"},\r\n{\"txt\": 1}]"), "line 3, item 2", "txt");
    CHECK_FAILS(read("t.json", R"([{"text": "a"},)"), "ends inside the array");
    CHECK_FAILS(read("t.json", R"([{"text": "a)"), "item 1", "not valid JSON");
    CHECK_FAILS(read("t.json", R"([{"text": "a"} {"text": "b"}])"), "expected a comma");
    CHECK_FAILS(read("t.json", "[{\"text\": \"a\"}]\n[{\"text\": \"b\"}]"), "line 2", "more follows");
    CHECK_FAILS(read("t.json", R"(["a"])"), "expected a JSON object");
    CHECK_FAILS(read("t.json", "[{\"text\": \"\xe9\"}]"), "UTF-8", "iconv");
}

TEST_CASE("data files: plain text is a row a line, or a paragraph") {
    const std::string text = "\xef\xbb\xbfone \r\n  two\r\n \r\n\r\nthree";
    CHECK(read("t.txt", text) == "<one><  two><three>");
    CHECK(read("t.md", text, {.format = DataFormat::paragraphs}) == "<one\n  two><three>");
    CHECK_FAILS(read("t.txt", "prompt\tcompletion\n"), "line 1", "--data-format tsv");
    CHECK_FAILS(read("t.txt", "\n{\"text\": \"a\"}\n"), "line 2", "--data-format json");
    CHECK(read("t.txt", "a\tb", {.format = DataFormat::lines}) == "<a\tb>");
}

TEST_CASE("data files: a flag is a column's name or a format, and neither passes for the other") {
    const auto with = [](const DataOptions& options) {
        return read("t.jsonl", R"({"q": "a {q}", "n": 7, "pair": {"ja": "b"}, "text": "c", "list": [1]})", options);
    };
    CHECK(with({.prompt = "Q", .completion = "{{{n}}} {pair.ja}"}) == "<a {q}|{7} b>");
    CHECK(with({.prompt = "q", .completion = "n", .system = "Be brief"}) ==
          "<system:Be brief|user:a {q}|assistant:7|>");
    CHECK(with({.prompt = "q", .completion = "n", .system = "{text}"}) == "<system:c|user:a {q}|assistant:7|>");
    CHECK(with({.label = "n"}) == "<c=7>");
    CHECK(read("t.csv", "review,mood\ngood,happy\nso so,\n", {.text = "review", .label = "mood"}) ==
          "<good=happy> 1 with an empty label from 3");

    CHECK_FAILS(with({.text = "Say this"}), "\"Say this\" is missing", R"("list", "n", "pair", "q", "text")");
    CHECK_FAILS(with({.text = "{qq}"}), "\"qq\" is missing");
    CHECK_FAILS(with({.text = "list"}), "not a list");
    CHECK_FAILS(with({.text = "{{q}}"}), "--text names no column");
    for (const char* broken : {"{q", "q}", "{}", "{a{q}}"}) CHECK_FAILS(with({.text = broken}), "--text", "write {{");
    CHECK_FAILS(with({.text = "q", .prompt = "q"}), "either");
    CHECK_FAILS(with({.prompt = "q", .completion = "n", .system = "text"}), "write {text}");
    CHECK_FAILS(with({.system = "Be brief"}), "--system ''");
}

TEST_CASE("data files: a chat keeps a system message of its own") {
    CHECK(read("t.jsonl",
               R"({"messages": [{"role": "user", "content": "a"}]}
                  {"messages": [{"role": "system", "content": "own"}]})",
               {.system = "S"}) == "<system:S|user:a|><system:own|>");
}

TEST_CASE("data files: binary formats are refused by their first bytes, whatever their name") {
    CHECK_FAILS(read("t.csv", "PAR1\x15\x04"), "Parquet", "t.csv.jsonl'");
    CHECK_FAILS(read("t", {"ARROW1\0\0", 8}), "Arrow", "open_file");
    CHECK_FAILS(read("t", "\xff\xff\xff\xff\x10"), "Arrow", "open_stream");
    CHECK_FAILS(read("t.xlsx", "PK\3\4"), "spreadsheet", "read_excel");
    CHECK_FAILS(read("t.zip", "PK\3\4"), "unzip");
    CHECK_FAILS(read("it's.csv.gz", "\x1f\x8b\x08"), "gzip -dc", "plain-it'\\''s.csv'");
    CHECK_FAILS(read("t", "\x28\xb5\x2f\xfd"), "zstd -dc");
    CHECK_FAILS(read("t", "\3757zXZ"), "xz -dc");
    CHECK_FAILS(read("t", "BZh91AY&SY"), "bzip2 -dc");
    CHECK(read("t.txt", "PAR1 is a receptor") == "<PAR1 is a receptor>");
}

}  // namespace graft::test::data_files
