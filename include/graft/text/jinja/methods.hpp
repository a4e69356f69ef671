// The methods of Python's strings and dicts.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <graft/core/error.hpp>
#include <graft/text/jinja/operators.hpp>
#include <graft/text/jinja/value.hpp>
#include <graft/text/utf8.hpp>

namespace graft::jinja {

/// A method, filter or test. `subject` is the value before the dot, the bar or the `is`.
struct Builtin {
    std::vector<std::string_view> parameters;
    Value (*run)(const Value& subject, const List& arguments);  // One for each parameter; undefined if not given.
};

using Builtins = std::map<std::string_view, Builtin>;

inline Value call_builtin(const Builtins& table, std::string_view kind, std::string_view name, const Value& subject,
                          const Arguments& arguments) {
    const auto found = table.find(name);
    require(found != table.end(), "the ", kind, " '", name, "' is not supported");
    const auto& [parameters, run] = found->second;
    arguments.allow(name, parameters);
    List ordered;
    for (const std::string_view parameter : parameters) ordered.push_back(arguments.get(ordered.size(), parameter));
    return run(subject, ordered);
}

enum class Side { left, right, both };

inline Text strip(const Text& text, const Value& characters, Side side) {
    std::set<char32_t> chosen;
    if (given(characters)) {
        for (const Value& character : elements(characters.text())) chosen.insert(utf8::at(character.bytes(), 0).code);
    }
    const auto unwanted = [&](char32_t code) { return given(characters) ? chosen.contains(code) : is_space(code); };
    const std::size_t end = side == Side::left ? text.size() : utf8::skip_backward(text.bytes(), text.size(), unwanted);
    return text.slice({side == Side::right ? 0 : utf8::skip_forward(text.bytes().substr(0, end), 0, unwanted), end});
}

/// Splits at `separator` or, without one, at runs of whitespace. Makes at most `limit` cuts if that is not negative.
inline List split(const Text& text, const Value& separator, const Value& limit) {
    const std::string_view bytes = text.bytes();
    const auto may_cut = [&](const List& parts) { return !given(limit) || std::ssize(parts) != limit.integer(); };
    List parts;
    if (!given(separator)) {
        for (std::size_t begin = utf8::skip_forward(bytes, 0, is_space); begin < bytes.size();) {
            const std::size_t end =
                may_cut(parts) ? utf8::skip_forward(bytes, begin, std::not_fn(is_space)) : bytes.size();
            Value::push(parts, text.slice({begin, end}));
            begin = utf8::skip_forward(bytes, end, is_space);
        }
        return parts;
    }
    require(!separator.bytes().empty(), "an empty separator is not supported");
    std::size_t begin = 0;
    while (may_cut(parts)) {
        const std::size_t end = search(bytes, separator.bytes(), begin);
        if (end == std::string_view::npos) break;
        Value::push(parts, text.slice({begin, end}));
        begin = end + separator.bytes().size();
    }
    parts.emplace_back(text.slice({begin, bytes.size()}));
    return parts;
}

/// Python's case mappings can change a string's length, which utf8proc's cannot, so only ASCII is taken.
inline Text with_case(const Text& text, bool upper) {
    return text.rewritten([&](std::string_view bytes) {
        std::string result;
        for (const char byte : bytes) {
            require(utf8::is_ascii(byte), "changing the case of text outside ASCII is not supported");
            result += static_cast<char>(upper ? utf8proc_toupper(byte) : utf8proc_tolower(byte));
        }
        return result;
    });
}

inline Text capitalized(const Text& text) {
    Text result = with_case(substring(text, 0, 1), true);
    result += with_case(substring(text, 1, std::ssize(text.bytes())), false);
    return result;
}

/// `affixes` is a string, or a tuple of which any may match.
inline bool has_affix(std::string_view text, const Value& affixes, Side side) {
    const List all = affixes.is(Type::list) ? affixes.list() : List{affixes};
    return std::any_of(all.begin(), all.end(), [&](const Value& affix) {
        return side == Side::left ? text.starts_with(affix.bytes()) : text.ends_with(affix.bytes());
    });
}

inline List items(const Dict& dict) {
    List pairs;
    for (const auto& [key, value] : dict) pairs.emplace_back(List{Text{key}, value});
    return pairs;
}

inline Value call_method(std::string_view name, const Value& object, const Arguments& arguments) {
    using V = const Value&;
    using A = const List&;
    // clang-format off
    static const Builtins methods{
        {"strip",      {{"chars"}, [](V v, A a) -> Value { return strip(v.text(), a[0], Side::both); }}},
        {"lstrip",     {{"chars"}, [](V v, A a) -> Value { return strip(v.text(), a[0], Side::left); }}},
        {"rstrip",     {{"chars"}, [](V v, A a) -> Value { return strip(v.text(), a[0], Side::right); }}},
        {"startswith", {{"prefix"}, [](V v, A a) -> Value { return has_affix(v.bytes(), a[0], Side::left); }}},
        {"endswith",   {{"suffix"}, [](V v, A a) -> Value { return has_affix(v.bytes(), a[0], Side::right); }}},
        {"split",      {{"sep", "maxsplit"}, [](V v, A a) -> Value { return split(v.text(), a[0], a[1]); }}},
        {"replace",    {{"old", "new", "count"},
                        [](V v, A a) -> Value { return join(split(v.text(), a[0].text(), a[2]), a[1].text()); }}},
        {"join",       {{"iterable"}, [](V v, A a) -> Value { return join(elements(a[0]), v.text()); }}},
        {"upper",      {{}, [](V v, A) -> Value { return with_case(v.text(), true); }}},
        {"lower",      {{}, [](V v, A) -> Value { return with_case(v.text(), false); }}},
        {"capitalize", {{}, [](V v, A) -> Value { return capitalized(v.text()); }}},
        {"items",      {{}, [](V v, A) -> Value { return items(v.dict()); }}},
        {"keys",       {{}, [](V v, A) -> Value { return elements(v.dict()); }}},
        {"values",     {{}, [](V v, A) -> Value {
                            List values;
                            for (const auto& entry : v.dict()) values.push_back(entry.second);
                            return values;
                        }}},
        {"get",        {{"key", "default"}, [](V v, A a) -> Value {
                            if (const Value* found = Value::find(v.dict(), a[0].bytes())) return *found;
                            return given(a[1]) ? a[1] : nullptr;
                        }}},
    };
    // clang-format on
    return call_builtin(methods, "method", name, object, arguments);
}

}  // namespace graft::jinja
