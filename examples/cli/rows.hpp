// The rows of a data file, before tokenization.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <graft/core/tokens.hpp>
#include <graft/text/chat_template.hpp>

#include "lines.hpp"

namespace graft::cli {

struct TextRow {
    std::string text;
};

struct CompletionRow {
    std::string prompt;
    std::string completion;
};

struct ChatRow {
    /// Never empty. Roles are in lower case.
    std::vector<Message> messages;
};

/// An Example comes from `input_ids`; without `labels`, every token is a target.
using Row = std::variant<TextRow, CompletionRow, ChatRow, Example>;

struct NumberedRow {
    /// From 1, counting blank lines, as an editor shows it.
    Index line;
    Row row;
};

/// Tells a row's kind by its keys, in any letter case. Other keys and null values are ignored. Errors begin with
/// `where`.
Row parse_row(const nlohmann::json& object, std::string_view where);

/// Streams a file that has one JSON object on each line.
class JsonlReader {
public:
    explicit JsonlReader(const std::filesystem::path& path) : lines_(path) {}

    /// Nothing at the end of the file.
    std::optional<NumberedRow> next();

private:
    LineReader lines_;
};

}  // namespace graft::cli
