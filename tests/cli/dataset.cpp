// From a data file to tokens, through the command.
#include "cli/dataset.hpp"

#include <cstdlib>

#include "support/errors.hpp"
#include "workspace.hpp"

namespace graft::test::dataset {

/// Sets TMPDIR for as long as it lives.
class SpoolFolder {
public:
    explicit SpoolFolder(const std::filesystem::path& path) {
        if (const char* const value = std::getenv("TMPDIR")) previous_ = value;
        ::setenv("TMPDIR", path.c_str(), 1);
    }
    ~SpoolFolder() { previous_ ? ::setenv("TMPDIR", previous_->c_str(), 1) : ::unsetenv("TMPDIR"); }

private:
    std::optional<std::string> previous_;
};

Example numbered(Token i) {
    Example example{std::vector<Token>(1000 + i, i), std::vector<Token>(1000 + i, i + 1)};
    example.labels.back() = ignored_label;
    return i % 7 == 0 ? Example{.input_ids = example.input_ids, .class_label = i} : example;
}

cli::Dataset numbered_dataset(Token count) {
    cli::Dataset data;
    for (Token i = 0; i < count; ++i) data.add(numbered(i), 2 * Index{i});
    return data;
}

TEST_CASE("a dataset gives back what has gone to its file, which has no name") {
    const TempFolder folder;
    const SpoolFolder spool{folder.path()};
    cli::Dataset data = numbered_dataset(1000);
    CHECK(std::filesystem::is_empty(folder.path()));
    CHECK(data.tokens() == 1'499'500);
    CHECK(data.longest() == 1999);

    const cli::Dataset odd = data.extract([](Index i) { return i % 2 == 1; });
    REQUIRE(odd.size() == 500);
    for (Token i = 0; i < 1000; ++i) {
        const cli::Dataset& part = i % 2 == 1 ? odd : data;
        REQUIRE(part.example(i / 2) == numbered(i));
        REQUIRE(part.targets(i / 2) == numbered(i).targets());
        REQUIRE(part.line(i / 2) == 2 * Index{i});
    }

    const SpoolFolder absent{folder / "absent"};
    CHECK_FAILS(numbered_dataset(1000), "absent", "set TMPDIR");
}

TEST_CASE("a fingerprint tells ids, labels, order and boundaries, but not lines") {
    const auto of = [](const std::vector<Example>& examples, Index line = 1) {
        cli::Dataset data;
        for (const Example& example : examples) data.add(example, line);
        return data.fingerprint();
    };
    const Example a{{1, 2}, {1, 2}};
    const Example b{{3, 4}, {3, 4}};
    CHECK(of({a, b}) == of({a, b}, 9));
    CHECK(of({a, b}) != of({b, a}));
    CHECK(of({a, b}) != of({{{1, 2, 3, 4}, {1, 2, 3, 4}}}));
    CHECK(of({a}) != of({{{1, 2}, {ignored_label, 2}}}));
    CHECK(of({a}) != of({{{5, 2}, {1, 2}}}));
}

TEST_CASE_FIXTURE(Workspace, "threads change neither the tokens nor which error is reported") {
    std::string rows;
    for (int i = 0; i < 5000; ++i) rows += message(i, '\n');
    write("many.txt", rows);
    const std::string call = "tokenize --model model --data many.txt --json --threads ";
    const std::string alone = run(call + "1").out;
    CHECK(std::ranges::count(alone, '\n') == 5000);
    CHECK(run(call + "5").out == alone);

    rows.clear();
    for (int i = 0; i < 500; ++i) rows += message("{\"input_ids\": [", i, "]}\n");
    write("ids.jsonl", rows);
    CHECK_ENDS(run("tokenize --model model --data ids.jsonl --threads 5"), 2, "line 402: the token id 401");
}

TEST_CASE_FIXTURE(Workspace, "what is cut, left out or not used is reported") {
    write("t.csv", "Title\nprompt,completion,system\na,b,\nc,,\nd e f g h i j k l m n o p q r s t u v w x y z,b,S\n");
    CHECK_ENDS(run("tokenize --model model --data t.csv --no-chat --seq 9"), 0,
               "left out 1 row above the header (the first on line 1)",
               "left out 1 row with an empty completion (the first on line 4)",
               "1 of 2 examples cut to --seq 9 (the first on line 5)", "--system '{system}'");
    CHECK_ENDS(run("tokenize --model model --data t.csv --no-chat --system {system}"), 2, "line 5", "chat template");
}

TEST_CASE_FIXTURE(Workspace, "a TSV without a header trains as chats, and the adapter keeps the format") {
    write("train.tsv", "你好\tこんにちは\n谢谢\tありがとう\n");
    write("chats.jsonl",
          R"({"messages": [{"role": "system", "content": "S"},)"
          R"({"role": "user", "content": "Translate: 你好"}, {"role": "assistant", "content": "こんにちは"}]})");
    result("train --model model --data train.tsv --columns zh,ja --system S --completion {ja} --base nf4 --out out",
           {"--prompt", "Translate: {zh}"});

    const std::string chat = run("tokenize --model model --data chats.jsonl --json").out;
    REQUIRE(!chat.empty());
    CHECK(run("tokenize --adapter out --data train.tsv --json").out.starts_with(chat));
    write("test.tsv", "你好\tこんにちは\n");
    CHECK(result("eval --adapter out --data test.tsv") ==
          result("eval --adapter out --data chats.jsonl", {"--prompt", "", "--completion", ""}));
    write("other.csv", "ja,zh\nこんにちは,你好\n");
    CHECK(run("tokenize --adapter out --data other.csv --json --columns", {""}).out == chat);
    CHECK_ENDS(run("tokenize --adapter out --data test.tsv --text ja"), 0);

    const auto ids = [&](const Arguments& more) { return result("generate --adapter out --max-tokens 20", more); };
    const auto filled = ids({"--prompt", "你好"});
    CHECK(filled == ids({"--prompt", "Translate: 你好", "--prompt-format", "", "--system", "S"}));
    CHECK(filled != ids({"--prompt", "你好", "--prompt-format", ""}));
    CHECK(filled != ids({"--prompt", "你好", "--system", ""}));
    CHECK(filled == ids({"--prompt", R"({"do": "Translate", "zh": "你好"})", "--prompt-format", "{do}: {zh}"}));
    CHECK_ENDS(run("generate --adapter out --prompt Hi --prompt-format {do}{zh}"), 2, "JSON object", R"("do", "zh")");
}

TEST_CASE_FIXTURE(Workspace, "an adapter keeps the date that its chat template wrote in training") {
    write("model/chat_template.jinja", "{{ strftime_now('%Y') }}" + read_file("model/chat_template.jinja"));
    result("train --model model --data data.jsonl --out then --date 1999-12-31");
    CHECK(run("tokenize --adapter then --data data.jsonl").out.find("\n1999user") != std::string::npos);
    result("train --model model --data data.jsonl --out now");
    CHECK(read_file("now/graft.toml").find("\ndate = \"2") != std::string::npos);
}

}  // namespace graft::test::dataset
