#include "rows.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include <graft/io/json.hpp>

#include "strings.hpp"

namespace graft::cli {
namespace {

/// A value as an error shows it: a number in full, and anything longer by its type.
std::string describe_value(const nlohmann::json& value) {
    if (value.is_number() || value.is_boolean() || value.is_null()) return value.dump();
    return value.is_string() ? "a string" : value.is_array() ? "a list" : "an object";
}

/// The keys of a row or of a message, whatever their letter case. A null value counts as no value.
class RowFields {
public:
    RowFields(const nlohmann::json& object, std::string_view where) : object_(object), where_(where) {
        if (!object.is_object()) refuse("expected a JSON object, not ", describe_value(object));
    }

    const nlohmann::json* find(std::string_view name) const {
        const nlohmann::json* found = nullptr;
        for (const auto& [key, value] : object_.get_ref<const nlohmann::json::object_t&>()) {
            if (value.is_null() || lower_case(trim(key)) != name) continue;
            if (found != nullptr) refuse("two keys both spell \"", name, "\"");
            found = &value;
        }
        return found;
    }
    bool has(std::string_view name) const { return find(name) != nullptr; }

    std::string string(std::string_view name) const {
        const auto& value = at(name);
        if (!value.is_string()) refuse('"', name, "\" must be a string, not ", describe_value(value));
        return value.get<std::string>();
    }

    const nlohmann::json& list(std::string_view name) const {
        const auto& value = at(name);
        if (!value.is_array()) refuse('"', name, "\" must be a list, not ", describe_value(value));
        if (value.empty()) refuse('"', name, "\" is empty");
        return value;
    }

    /// The first few keys that have a value.
    std::string keys() const {
        std::string text;
        for (const auto& [key, value] : object_.get_ref<const nlohmann::json::object_t&>()) {
            if (text.size() > 200) return text + ", ...";
            if (!value.is_null()) text += message(text.empty() ? "\"" : ", \"", key.substr(0, 100), '"');
        }
        return text.empty() ? "no values" : text;
    }

    std::string_view where() const { return where_; }

    template <Printable... Parts>
    [[noreturn]] void refuse(const Parts&... parts) const {
        fail(where_, ": ", parts...);
    }

private:
    const nlohmann::json& at(std::string_view name) const {
        const auto* value = find(name);
        if (value == nullptr) refuse('"', name, "\" is missing or null");
        return *value;
    }

    const nlohmann::json& object_;
    std::string_view where_;
};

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

Row parse_row(const nlohmann::json& object, std::string_view where) {
    const RowFields fields{object, where};
    const std::string_view kind = row_kind(fields);
    if (kind == "text") return TextRow{fields.string("text")};
    if (kind == "completion") return CompletionRow{fields.string("prompt"), fields.string("completion")};
    if (kind == "messages") return parse_chat_row(fields);
    if (kind == "input_ids") return parse_token_row(fields);
    fields.refuse(R"(a row needs "text", "prompt" and "completion", "messages", or "input_ids", but this has )",
                  fields.keys());
}

std::optional<NumberedRow> JsonlReader::next() {
    while (const auto line = lines_.next()) {
        const std::string text = trim(*line);
        if (text.empty()) continue;
        const std::string where = lines_.where();
        require(!text.starts_with('[') && text != "{", where,
                ": expected JSON Lines, with one whole object a line, not ",
                text == "{" ? "an object spread over several" : "a JSON array");
        return NumberedRow{lines_.number(), parse_row(parse_json(*line, where, RepeatedKeys::refuse), where)};
    }
    return std::nullopt;
}

}  // namespace graft::cli
