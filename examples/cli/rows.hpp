// The rows of a data file, before tokenization.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/text/chat_template.hpp>

#include "format_string.hpp"
#include "lines.hpp"
#include "records.hpp"
#include "row_fields.hpp"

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

/// What rows are when DataOptions has a label.
struct LabelledRow {
    std::string text;
    /// A class's name or number, as it was written but for the spaces around it.
    std::string label;
    /// In place of the text, where the row has input_ids.
    std::vector<Token> input_ids{};
};

/// An Example comes from `input_ids`; without `labels`, every token is a target.
using Row = std::variant<TextRow, CompletionRow, ChatRow, LabelledRow, Example>;

struct NumberedRow {
    Index line;
    std::string where;
    Row row;
};

/// Streams the rows of a file. The options decide their kind, or else each row's own keys do, in any letter case.
/// Other keys and null values are ignored.
class RowReader {
public:
    explicit RowReader(const std::filesystem::path& path, const DataOptions& options = {});

    /// Nothing at the end of the file.
    std::optional<NumberedRow> next();

    const LeftOut& left_out() const { return left_out_; }
    /// The rows that have a "system" column, while the options name no system message.
    const Tally& unused_system() const { return unused_system_; }

private:
    /// One of the texts that make a row.
    struct Part {
        std::string_view name;
        /// Without one, the part is the column of its own name.
        std::optional<FormatString> format;

        Part(std::string_view part, std::string_view flag_value);
        Names columns() const { return format ? format->columns() : Names{std::string{name}}; }
        std::string of(const RowFields& fields) const;
    };
    using Parts = std::vector<const Part*>;

    /// The kind that the options ask for, or none.
    std::string_view chosen_kind() const;
    Parts parts_of(std::string_view kind) const;
    std::vector<Names> wanted_columns() const;
    Row parse(const RowFields& fields, std::string_view kind) const;
    Row with_system_message(Row row, const RowFields& fields) const;

    Part text_, prompt_, completion_, label_;
    std::optional<FormatString> system_;
    std::unique_ptr<RecordSource> records_;
    LeftOut left_out_;
    Tally unused_system_;
};

}  // namespace graft::cli
