// Walking, checking and repairing UTF-8.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

#include <utf8proc.h>

#include <graft/core/error.hpp>

namespace graft {

/// The bytes [begin, end) of a text.
struct ByteRange {
    std::size_t begin = 0;
    std::size_t end = 0;

    std::size_t size() const { return end - begin; }
    std::string_view of(std::string_view text) const { return text.substr(begin, size()); }
};

namespace utf8 {

struct Character {
    char32_t code;
    std::size_t size;
};

constexpr bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }
constexpr bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// The character that starts at `position` of valid text.
constexpr Character at(std::string_view text, std::size_t position) {
    const char32_t lead = static_cast<unsigned char>(text[position]);
    if (lead < 0x80) return {lead, 1};
    const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    char32_t code = lead & (0x7FU >> size);
    for (std::size_t i = 1; i < size; ++i) code = code << 6 | (static_cast<unsigned char>(text[position + i]) & 0x3FU);
    return {code, size};
}

/// The character that ends at `position` of valid text.
constexpr Character before(std::string_view text, std::size_t position) {
    --position;
    while (is_continuation(text[position])) --position;
    return at(text, position);
}

/// Calls visit(code) for each character of valid text.
template <std::invocable<char32_t> Visit>
void for_each(std::string_view text, Visit visit) {
    for (std::size_t position = 0; position < text.size(); position += at(text, position).size) {
        visit(at(text, position).code);
    }
}

inline utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

inline void append(std::string& text, char32_t code) {
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
    text.append(bytes.begin(), bytes.begin() + size);
}

/// How far unchecked bytes get towards their first character.
struct Prefix {
    enum class State { whole, unfinished, invalid };
    State state;
    std::size_t size;
};

constexpr Prefix scan(std::string_view bytes) {
    const auto lead = static_cast<unsigned char>(bytes.front());
    if (lead < 0x80) return {Prefix::State::whole, 1};
    if (lead < 0xC2 || lead > 0xF4) return {Prefix::State::invalid, 1};
    const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
    const int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    const int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    for (std::size_t i = 1; i < size; ++i) {
        if (i == bytes.size()) return {Prefix::State::unfinished, i};
        const auto byte = static_cast<unsigned char>(bytes[i]);
        if (i == 1 ? byte < low || byte > high : !is_continuation(bytes[i])) return {Prefix::State::invalid, i};
    }
    return {Prefix::State::whole, size};
}

inline void require_valid(std::string_view text, std::string_view what) {
    for (std::size_t position = 0; position < text.size();) {
        const Prefix next = scan(text.substr(position));
        require(next.state == Prefix::State::whole, what, " is not valid UTF-8 at byte ", position);
        position += next.size;
    }
}

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

/// Takes all but an unfinished last character out of `bytes`, with U+FFFD in place of what is invalid.
inline std::string take_whole_characters(std::string& bytes) {
    std::string text;
    std::string_view rest = bytes;
    while (!rest.empty()) {
        const Prefix next = scan(rest);
        if (next.state == Prefix::State::unfinished) break;
        text += next.state == Prefix::State::whole ? rest.substr(0, next.size) : replacement_character;
        rest.remove_prefix(next.size);
    }
    bytes.erase(0, bytes.size() - rest.size());
    return text;
}

/// Unicode's White_Space property.
inline bool is_space(char32_t code) {
    if ((code >= '\t' && code <= '\r') || code == 0x85) return true;
    return category(code) >= UTF8PROC_CATEGORY_ZS && category(code) <= UTF8PROC_CATEGORY_ZP;
}

/// Where the run of characters that satisfy `skip`, starting at `position`, ends.
template <std::predicate<char32_t> Skip>
std::size_t skip_forward(std::string_view text, std::size_t position, Skip skip) {
    while (position < text.size() && skip(at(text, position).code)) position += at(text, position).size;
    return position;
}

/// Where the run of characters that satisfy `skip`, ending at `position`, starts.
template <std::predicate<char32_t> Skip>
std::size_t skip_backward(std::string_view text, std::size_t position, Skip skip) {
    while (position > 0 && skip(before(text, position).code)) position -= before(text, position).size;
    return position;
}

}  // namespace utf8
}  // namespace graft
