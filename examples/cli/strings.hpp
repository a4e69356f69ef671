// Small helpers for ASCII names and numbers.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include <graft/core/config.hpp>

namespace graft::cli {

inline std::string trim(std::string_view text) {
    constexpr std::string_view spaces = " \t\r\n";
    const auto first = text.find_first_not_of(spaces);
    if (first == std::string_view::npos) return {};
    return std::string{text.substr(first, text.find_last_not_of(spaces) + 1 - first)};
}

inline std::string lower_case(std::string text) {
    for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return text;
}

/// Nothing unless the whole of `text` is a non-negative integer.
inline std::optional<Index> parse_count(std::string_view text) {
    Index count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (error != std::errc{} || end != text.data() + text.size() || count < 0) return std::nullopt;
    return count;
}

}  // namespace graft::cli
