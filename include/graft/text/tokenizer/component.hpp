// A component of tokenizer.json is an object with a "type", or a Sequence of those.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/io/json_field.hpp>
#include <graft/text/tokenizer/limits.hpp>

namespace graft::tokenization {

inline std::string type_of(const JsonField& component) { return component["type"].text(); }

[[noreturn]] inline void refuse_type(const JsonField& component) {
    component.refuse("the type ", type_of(component), " is not supported");
}

/// Refuses a field that is set and not listed, since it might change the result.
inline void allow_only(const JsonField& component, std::initializer_list<std::string_view> names) {
    for (const auto& [name, value] : component.object()) {
        const bool known = name == "type" || std::find(names.begin(), names.end(), name) != names.end();
        component.expect(known || value.is_null(), "the field ", name, " is not supported");
    }
}

inline std::string_view checked_spelling(std::string_view text, const JsonField& origin) {
    origin.expect(text.size() <= max_token_bytes, "a token is over the limit of ", max_token_bytes, " bytes");
    return text;
}

/// The component, or those that it lists under `name` if it is a Sequence; none where it is missing.
inline std::vector<JsonField> steps_of(const JsonField& component, const std::string& name) {
    std::vector<JsonField> flat;
    std::vector<JsonField> pending;
    if (component) pending.push_back(component);
    while (!pending.empty()) {
        JsonField next = std::move(pending.back());
        pending.pop_back();
        if (type_of(next) == "Sequence") {
            const std::vector<JsonField> members = next[name].elements();
            pending.insert(pending.end(), members.rbegin(), members.rend());
        } else {
            flat.push_back(std::move(next));
        }
    }
    component.expect(flat.size() <= max_steps, "more than ", max_steps, " steps");
    return flat;
}

}  // namespace graft::tokenization
