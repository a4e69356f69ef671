#include <filesystem>
#include <string>

#include <doctest/doctest.h>

#include <graft/io/files.hpp>

#include "support/errors.hpp"
#include "support/full_disk.hpp"
#include "support/temp_folder.hpp"

namespace graft::test {

TEST_CASE("read_file returns every byte") {
    const TempFolder folder;
    const std::string bytes{"a\0\r\n\xff", 5};
    CHECK(read_file(folder.write("bytes", bytes)) == bytes);
    CHECK(read_file(folder.write("empty", "")).empty());
}

TEST_CASE("read_file names the file and the cause") {
    const TempFolder folder;
    CHECK_FAILS(read_file(folder / "absent.txt"), "absent.txt", "No such file");
    CHECK_FAILS(read_file(folder.path()), folder.path().string(), "is a folder");
    CHECK_FAILS(read_file(folder.write("big.json", "version https://git-lfs.github.com/spec/v1\n")), "git lfs pull");

    REQUIRE(::mkfifo((folder / "pipe").c_str(), 0600) == 0);
    CHECK_FAILS(read_file(folder / "pipe"), "pipe", "not a regular file");

    std::filesystem::resize_file(folder.write("huge", ""), max_whole_file_bytes + 1);
    CHECK_FAILS(read_file(folder / "huge"), "huge", "over the limit");
}

TEST_CASE("read_json agrees with the library's own parser") {
    const TempFolder folder;
    const std::string text = R"({"a": [1, -2, 3.5, [], [{"b": null}], "\u00e9"], "c": {"d": true}, "e": 1, "e": 2})";
    CHECK(read_json(folder.write("plain.json", text)) == nlohmann::json::parse(text));
    CHECK(read_json(folder.write("marked.json", "\xef\xbb\xbf" + text)) == nlohmann::json::parse(text));
}

TEST_CASE("read_json names the file and the cause") {
    const TempFolder folder;
    CHECK_FAILS(read_json(folder.write("cut.json", "{\n\"a\": [1,")), "cut.json", "line 2", "unexpected end");
    CHECK_FAILS(read_json(folder.write("empty.json", "")), "empty.json", "not valid JSON");
    CHECK_FAILS(read_json(folder.write("wide.json", "\xff\xfe{")), "wide.json", "UTF-16");
    CHECK_FAILS(read_json(folder.write("zero.json", {"{}\0{}", 5})), "zero.json", "zero bytes");
    CHECK_FAILS(read_json(folder.write("large.json", "1e999")), "large.json", "overflow");
}

TEST_CASE("JSON nesting is limited") {
    const auto nested = [](Index depth) { return std::string(depth, '[') + std::string(depth, ']'); };
    CHECK(parse_json(nested(max_json_depth), "deep").is_array());
    CHECK_FAILS(parse_json(nested(max_json_depth + 1), "deeper"), "deeper", "nested more than 64");
}

TEST_CASE("an atomic file replaces the old one only when committed") {
    const TempFolder folder;
    const auto path = folder.write("state", "old");
    {
        AtomicFile file{path};
        file.write("new");
        CHECK(read_file(path) == "old");
    }
    CHECK(read_file(path) == "old");
    CHECK(folder.entries() == 1);

    AtomicFile file{path};
    file.write("ne");
    file.write("w");
    file.commit();
    CHECK(read_file(path) == "new");
    CHECK(folder.entries() == 1);
    CHECK_FAILS(file.write("more"), "after a commit");
}

TEST_CASE("a full disk leaves the old file whole") {
    const TempFolder folder;
    const auto path = folder.write("state", "old");
    {
        AtomicFile file{path};
        CHECK_FAILS_SYSTEM((FullDisk{10}, file.write(std::string(100, 'x'))), "cannot write", "state");
        CHECK_FAILS(file.commit(), "failed write");
    }
    CHECK(read_file(path) == "old");
    CHECK(folder.entries() == 1);
}

TEST_CASE("write_json writes what read_json reads, into a folder that exists") {
    const TempFolder folder;
    const nlohmann::json value = {{"r", 16}, {"targets", {"q_proj", "v_proj"}}};
    CHECK_FAILS(write_json(folder / "a/b/config.json", value), "a/b/config.json", "No such file");
    create_folder(folder / "a/b");
    write_json(folder / "a/b/config.json", value);
    CHECK(read_json(folder / "a/b/config.json") == value);
    CHECK_FAILS(create_folder(folder / "a/b/config.json/c"), "Not a directory");
}

}  // namespace graft::test
