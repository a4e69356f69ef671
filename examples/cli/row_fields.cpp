#include "row_fields.hpp"

#include <vector>

#include <nlohmann/json.hpp>

#include "strings.hpp"

namespace graft::cli {

std::string describe_value(const nlohmann::json& value) {
    if (value.is_number() || value.is_boolean() || value.is_null()) return value.dump();
    return value.is_string() ? "a string" : value.is_array() ? "a list" : "an object";
}

RowFields::RowFields(const nlohmann::json& object, std::string_view where) : object_(object), where_(where) {
    if (!object.is_object()) refuse("expected a JSON object, not ", describe_value(object));
}

const nlohmann::json* RowFields::find(std::string_view name) const {
    const std::string wanted = column_key(name);
    const nlohmann::json* found = nullptr;
    for (const auto& [key, value] : object_.get_ref<const nlohmann::json::object_t&>()) {
        if (value.is_null() || column_key(key) != wanted) continue;
        if (found != nullptr) refuse("two keys both spell \"", name, "\"");
        found = &value;
    }
    const std::size_t dot = name.rfind('.');
    if (found != nullptr || dot == std::string_view::npos) return found;
    const auto* const outer = find(name.substr(0, dot));
    return outer != nullptr && outer->is_object() ? RowFields{*outer, where_}.find(name.substr(dot + 1)) : nullptr;
}

const nlohmann::json& RowFields::at(std::string_view name) const {
    const auto* const value = find(name);
    if (value == nullptr) refuse('"', excerpt(name), "\" is missing or null; the row has ", keys());
    return *value;
}

std::string RowFields::string(std::string_view name) const {
    const auto& value = at(name);
    if (!value.is_string()) refuse('"', name, "\" must be a string, not ", describe_value(value));
    return value.get<std::string>();
}

std::string RowFields::scalar(std::string_view name) const {
    const auto& value = at(name);
    return value.is_number() || value.is_boolean() ? value.dump() : string(name);
}

const nlohmann::json& RowFields::list(std::string_view name) const {
    const auto& value = at(name);
    if (!value.is_array()) refuse('"', name, "\" must be a list, not ", describe_value(value));
    if (value.empty()) refuse('"', name, "\" is empty");
    return value;
}

std::string RowFields::keys() const {
    std::vector<std::string> names;
    for (const auto& [key, value] : object_.get_ref<const nlohmann::json::object_t&>()) {
        if (!value.is_null()) names.push_back(key);
    }
    return names.empty() ? "no values" : quote_names(names);
}

}  // namespace graft::cli
