#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include <graft/core/error.hpp>

namespace graft::cli {

/// A value as an error shows it: a number in full, and anything longer by its type.
std::string describe_value(const nlohmann::json& value);

/// The keys of a row or of a message, whatever their letter case. A null value counts as no value.
class RowFields {
public:
    RowFields(const nlohmann::json& object, std::string_view where);

    /// "a.b" also finds b in the object a.
    const nlohmann::json* find(std::string_view name) const;
    bool has(std::string_view name) const { return find(name) != nullptr; }

    std::string string(std::string_view name) const;
    /// A string, or a number or a truth value as JSON writes it.
    std::string scalar(std::string_view name) const;
    /// Never empty.
    const nlohmann::json& list(std::string_view name) const;

    /// The first few keys that have a value.
    std::string keys() const;
    std::string_view where() const { return where_; }

    template <Printable... Parts>
    [[noreturn]] void refuse(const Parts&... parts) const {
        fail(where_, ": ", parts...);
    }

private:
    const nlohmann::json& at(std::string_view name) const;

    const nlohmann::json& object_;
    std::string_view where_;
};

}  // namespace graft::cli
