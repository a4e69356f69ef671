#include "rows.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <utility>

#include <graft/text/utf8.hpp>

#include "strings.hpp"

namespace graft::cli {
namespace {

Message parse_message(const RowFields& fields) {
    // Under any other role, such as "gpt", a turn would silently not be trained on.
    constexpr std::array roles{"system", "developer", "user", "assistant", "tool"};
    std::string role = lower_case(trim(fields.string("role")));
    if (std::find(roles.begin(), roles.end(), role) == roles.end()) {
        fields.refuse("the role \"", role.substr(0, 100), "\" is not system, developer, user, assistant or tool");
    }
    if (const auto* calls = fields.find("tool_calls"); calls != nullptr && !calls->empty()) {
        fields.refuse("\"tool_calls\" is not supported; write the call into \"content\"");
    }
    return {std::move(role), fields.string("content")};
}

ChatRow parse_chat_row(const RowFields& fields) {
    ChatRow row;
    for (const auto& turn : fields.list("messages")) {
        const std::string where = message(fields.where(), ", message ", row.messages.size() + 1);
        row.messages.push_back(parse_message({turn, where}));
    }
    return row;
}

std::vector<Token> parse_token_list(const RowFields& fields, std::string_view name) {
    std::vector<Token> tokens;
    for (const auto& value : fields.list(name)) {
        const bool is_token = value.is_number_unsigned() && std::in_range<Token>(value.get<std::uint64_t>());
        const bool is_ignored = name == "labels" && !value.is_number_unsigned() && value == ignored_label;
        if (!is_token && !is_ignored) {
            fields.refuse(name, "[", tokens.size(), "] is ", describe_value(value), ", not a token id");
        }
        tokens.push_back(value.get<Token>());
    }
    return tokens;
}

Example parse_token_row(const RowFields& fields) {
    Example example;
    example.input_ids = parse_token_list(fields, "input_ids");
    example.labels = fields.has("labels") ? parse_token_list(fields, "labels") : example.input_ids;
    if (example.labels.size() != example.input_ids.size()) {
        fields.refuse(example.input_ids.size(), " input_ids but ", example.labels.size(),
                      " labels; give one label for each token, unshifted, with -100 where it is not trained on");
    }
    if (const auto* mask = fields.find("attention_mask");
        mask != nullptr && std::count(mask->begin(), mask->end(), 0) > 0) {
        fields.refuse("\"attention_mask\" marks padding, which would be read as text; tokenize without padding");
    }
    return example;
}

/// The one key that tells the row's kind.
std::string_view row_kind(const RowFields& fields) {
    std::string_view kind;
    for (const std::string_view key : {"text", "completion", "messages", "input_ids"}) {
        if (!fields.has(key)) continue;
        if (!kind.empty()) fields.refuse("both \"", kind, "\" and \"", key, "\" could be trained on; keep one");
        kind = key;
    }
    // Chat data often repeats its first turn as a prompt, but beside text a prompt may well be meant as its start.
    if (fields.has("prompt")) {
        if (kind == "text") fields.refuse("both \"text\" and \"prompt\" could be trained on; keep one");
        if (kind.empty()) return "completion";
    }
    return kind;
}

}  // namespace

RowReader::Part::Part(std::string_view part, std::string_view flag_value) : name(part) {
    if (!flag_value.empty()) format = FormatString::column_or_format(flag_value, message("--", name));
}

std::string RowReader::Part::of(const RowFields& fields) const {
    return format ? format->fill([&](const std::string& column) { return fields.scalar(column); })
                  : fields.string(name);
}

RowReader::RowReader(const std::filesystem::path& path, const DataOptions& options)
    : text_("text", options.text),
      prompt_("prompt", options.prompt),
      completion_("completion", options.completion),
      label_("label", options.label) {
    require(!(text_.format || label_.format) || !(prompt_.format || completion_.format),
            "give either --text and --label, or --prompt and --completion");
    if (!options.system.empty()) system_.emplace(options.system, "--system");
    for (const std::string& name : options.columns) utf8::require_valid(name, "--columns");
    records_ = open_records(path, options, wanted_columns());
}

std::optional<NumberedRow> RowReader::next() {
    while (const auto record = records_->next(left_out_)) {
        const RowFields fields{record->columns, record->where};
        const std::string_view kind = chosen_kind().empty() ? row_kind(fields) : chosen_kind();
        if (!system_ && fields.has("system")) unused_system_.add(record->line);
        Row row = with_system_message(parse(fields, kind), fields);

        const auto is_empty = [&](const Part* part) {
            return std::ranges::all_of(part->columns(), [&](const auto& name) { return fields.string(name).empty(); });
        };
        const Parts parts = record->from_table ? parts_of(kind) : Parts{};
        const auto empty = std::ranges::find_if(parts, is_empty);
        if (empty == parts.end()) return NumberedRow{record->line, record->where, std::move(row)};
        left_out_[message("with an empty ", (*empty)->name)].add(record->line);
    }
    return std::nullopt;
}

std::string_view RowReader::chosen_kind() const {
    return label_.format ? "label" : text_.format ? "text" : prompt_.format || completion_.format ? "completion" : "";
}

RowReader::Parts RowReader::parts_of(std::string_view kind) const {
    if (kind == "label") return {&text_, &label_};
    return kind == "text" ? Parts{&text_} : Parts{&prompt_, &completion_};
}

std::vector<Names> RowReader::wanted_columns() const {
    std::vector<Names> wanted;
    for (const std::string_view kind : {"completion", "text", "label"}) {
        if (chosen_kind().empty() ? kind == "label" : kind != chosen_kind()) continue;
        Names& names = wanted.emplace_back();
        for (const Part* part : parts_of(kind)) std::ranges::copy(part->columns(), std::back_inserter(names));
    }
    return wanted;
}

Row RowReader::parse(const RowFields& fields, std::string_view kind) const {
    if (kind == "text") return TextRow{text_.of(fields)};
    if (kind == "completion") return CompletionRow{prompt_.of(fields), completion_.of(fields)};
    if (kind == "label" && !text_.format && fields.has("input_ids")) {
        return LabelledRow{{}, trim(label_.of(fields)), parse_token_row(fields).input_ids};
    }
    if (kind == "label") return LabelledRow{text_.of(fields), trim(label_.of(fields))};
    if (kind == "messages") return parse_chat_row(fields);
    if (kind == "input_ids") return parse_token_row(fields);
    fields.refuse(R"(a row needs "text", "prompt" and "completion", "messages", or "input_ids", but this has )",
                  fields.keys(), "; --text, or --prompt and --completion, choose other columns");
}

Row RowReader::with_system_message(Row row, const RowFields& fields) const {
    if (!system_) return row;
    std::string system = system_->fill([&](const std::string& column) { return fields.scalar(column); });
    if (system_->columns().empty() && fields.has(system)) {
        fields.refuse("--system ", system, " could be the message or the column; write {", system, "} for the column");
    }
    if (const auto* pair = std::get_if<CompletionRow>(&row)) {
        if (!system.empty()) row = ChatRow{{{"user", pair->prompt}, {"assistant", pair->completion}}};
    } else if (!std::holds_alternative<ChatRow>(row)) {
        fields.refuse("only a chat, or a prompt and a completion, can have a system message; pass --system ''");
    }
    if (system.empty()) return row;
    std::vector<Message>& turns = std::get<ChatRow>(row).messages;
    if (turns.front().role != "system") turns.insert(turns.begin(), {"system", std::move(system)});
    return row;
}

}  // namespace graft::cli
