#include <graft/io/json.hpp>

#include "lines.hpp"
#include "records.hpp"
#include "strings.hpp"

namespace graft::cli {
namespace {

class JsonLines final : public RecordSource {
public:
    explicit JsonLines(const std::filesystem::path& path) : lines_(path) {}

    std::optional<Record> next(LeftOut&) override {
        while (const auto line = lines_.next()) {
            const std::string text = trim(*line);
            if (text.empty()) continue;
            const std::string where = lines_.where();
            require(!text.starts_with('[') && text != "{", where,
                    ": expected JSON Lines, with one whole object a line, not ",
                    text == "{" ? "an object spread over several" : "a JSON array");
            require(begun_ || text.starts_with('{'), where, ": expected a JSON object or array, not '", excerpt(text),
                    "'; --data-format names other formats");
            begun_ = true;
            return Record{lines_.number(), where, parse_json(*line, where, RepeatedKeys::refuse)};
        }
        return std::nullopt;
    }

private:
    LineReader lines_;
    bool begun_ = false;
};

/// Finds where each item ends, and parses one at a time: the whole array is often a single line.
class JsonArray final : public RecordSource {
public:
    explicit JsonArray(const std::filesystem::path& path) : blocks_(path) {
        if (blocks_.peek().starts_with(byte_order_mark)) blocks_.skip(byte_order_mark.size());
    }

    /// Takes `mark` if it is the next thing after any white space.
    bool take(char mark) {
        if (at_end() || !blocks_.peek().starts_with(mark)) return false;
        take_byte();
        return true;
    }

    std::optional<Record> next(LeftOut&) override {
        if (closed_) return std::nullopt;
        const bool separated = items_ == 0 || take(',');
        closed_ = take(']');
        if (closed_) {
            expect(at_end(), "more follows the end of the array");
            return std::nullopt;
        }
        expect(separated, "expected a comma or ] after an item of the array");
        expect(take('{'), "expected a JSON object as an item of the array");
        const Index line = line_;
        const std::string where = message(where_in(blocks_.path(), line), ", item ", ++items_);
        const std::string text = rest_of_object(line);
        require_text(text, blocks_.path(), line);
        return Record{line, where, parse_json(text, where, RepeatedKeys::refuse)};
    }

private:
    /// Skips white space.
    bool at_end() {
        while (!blocks_.peek().empty() && is_ascii_space(blocks_.peek().front())) take_byte();
        return blocks_.peek().empty();
    }

    void expect(bool condition, std::string_view problem) {
        if (condition) return;
        const std::string_view next = blocks_.peek().substr(0, 2);
        require(next.find('\0') == std::string_view::npos, blocks_.path(), " has zero bytes; save it as UTF-8");
        fail(where_in(blocks_.path(), line_), ": ", next.empty() ? "the file ends inside the array" : problem);
    }

    char take_byte() {
        const char byte = blocks_.peek().front();
        blocks_.skip(1);
        if (byte == '\n' || (byte == '\r' && !blocks_.peek().starts_with('\n'))) ++line_;
        return byte;
    }

    /// Stops early where the object is broken, for the parser to say how.
    std::string rest_of_object(Index line) {
        std::string text = "{";
        bool in_string = false;
        bool escaped = false;
        for (Index depth = 1; depth > 0 && !blocks_.peek().empty();) {
            const char byte = take_byte();
            text += byte;
            require_within_limit(text, blocks_.path(), line);
            if (in_string && (byte == '\n' || byte == '\r')) break;
            if (!in_string) depth += byte == '{' ? 1 : byte == '}' ? -1 : 0;
            if (byte == '"' && !escaped) in_string = !in_string;
            escaped = !escaped && byte == '\\';
        }
        return text;
    }

    BlockReader blocks_;
    Index line_ = 1;
    Index items_ = 0;
    bool closed_ = false;
};

}  // namespace

std::unique_ptr<RecordSource> open_json_records(const std::filesystem::path& path) {
    auto array = std::make_unique<JsonArray>(path);
    if (array->take('[')) return array;
    return std::make_unique<JsonLines>(path);
}

}  // namespace graft::cli
