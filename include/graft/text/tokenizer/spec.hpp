// Checked reading of a tokenizer's JSON files.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <graft/core/error.hpp>
#include <graft/core/tokens.hpp>

namespace graft::tokenization {

/// A JSON value and the path that led to it, so that every refusal names its field. A missing field reads as null.
class Spec {
public:
    Spec(const nlohmann::json& json, std::string file) : json_(&json), file_(std::move(file)) {}

    explicit operator bool() const { return !json_->is_null(); }
    const nlohmann::json& json() const { return *json_; }

    template <Printable... Parts>
    [[noreturn]] void refuse(const Parts&... parts) const {
        fail(file_, ": ", path_, path_.empty() ? "" : ": ", parts...);
    }

    template <Printable... Parts>
    void expect(bool condition, const Parts&... parts) const {
        if (!condition) refuse(parts...);
    }

    [[noreturn]] void refuse_type() const { refuse("the type ", type(), " is not supported"); }

    /// Refuses a field that is set and not listed, since it might change the result.
    void allow(std::initializer_list<std::string_view> names) const {
        for (const auto& [name, value] : object()) {
            const bool known = name == "type" || std::find(names.begin(), names.end(), name) != names.end();
            expect(known || value.is_null(), "the field ", name, " is not supported");
        }
    }

    Spec operator[](const std::string& name) const {
        static const nlohmann::json missing;
        const auto found = object().find(name);
        return child(found == object().end() ? missing : found->second, path_.empty() ? name : "." + name);
    }

    /// The elements of a list; none where it is missing.
    std::vector<Spec> elements() const {
        expect(json_->is_array() || json_->is_null(), "expected a list");
        std::vector<Spec> all;
        for (const auto& element : *json_) all.push_back(child(element, message('[', all.size(), ']')));
        return all;
    }

    /// This component, or those that it lists under `name` if it is a Sequence; none where it is missing.
    std::vector<Spec> steps(const std::string& name) const {
        std::vector<Spec> flat;
        std::vector<Spec> pending;
        if (*this) pending.push_back(*this);
        while (!pending.empty()) {
            Spec next = std::move(pending.back());
            pending.pop_back();
            if (next.type() == "Sequence") {
                const std::vector<Spec> members = next[name].elements();
                pending.insert(pending.end(), members.rbegin(), members.rend());
            } else {
                flat.push_back(std::move(next));
            }
        }
        expect(flat.size() <= max_steps, "more than ", max_steps, " steps");
        return flat;
    }

    const nlohmann::json::object_t& object() const {
        expect(json_->is_object(), "expected an object");
        return json_->get_ref<const nlohmann::json::object_t&>();
    }

    const std::string& text() const {
        expect(json_->is_string(), "expected a string");
        return json_->get_ref<const std::string&>();
    }

    std::string type() const { return (*this)["type"].text(); }

    bool flag(bool otherwise) const {
        expect(json_->is_boolean() || json_->is_null(), "expected true or false");
        return *this ? json_->get<bool>() : otherwise;
    }

    Token number() const {
        expect(json_->is_number_integer() && *json_ >= 0 && *json_ <= std::numeric_limits<Token>::max(),
               "expected a whole number, 0 or more");
        return json_->get<Token>();
    }

private:
    static constexpr std::size_t max_steps = 64;

    Spec child(const nlohmann::json& json, const std::string& suffix) const {
        Spec inner{json, file_};
        inner.path_ = path_ + suffix;
        return inner;
    }

    const nlohmann::json* json_;
    std::string file_;
    std::string path_;
};

}  // namespace graft::tokenization
