// JSON parsing that is safe on any input.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <graft/core/config.hpp>
#include <graft/core/error.hpp>

namespace graft {

/// Copying, comparing and printing a value recurse, so deeper nesting could exhaust the stack.
inline constexpr Index max_json_depth = 64;
/// A value of two bytes can take a hundred in memory. The largest tokenizers have half as many.
inline constexpr Index max_json_values = Index{1} << 22;

/// What a key that appears twice in one object means. Python keeps the last, so model files may rely on that.
enum class RepeatedKeys { keep_last, refuse };

namespace detail {

/// A list or an object that is too long to keep. Its elements are handed over one by one, and the tree holds it empty.
struct JsonStream {
    std::vector<std::string> path;  // the keys that lead to it
    nlohmann::json::value_t type;
    std::function<void()> begin;  // again if a key of the path is repeated
    std::function<void(std::string_view key, const nlohmann::json& element)> take;
};

/// Builds a value from the parser's events. The library's own hook for such checks takes quadratic time.
class JsonBuilder {
public:
    using Json = nlohmann::json;

    JsonBuilder(Json& root, std::string_view text, std::string_view source, RepeatedKeys repeated,
                std::span<const JsonStream> streams)
        : slot_(&root), text_(text), source_(source), repeated_(repeated), streams_(streams) {}

    bool null() { return add(nullptr); }
    bool boolean(bool value) { return add(value); }
    bool number_integer(Json::number_integer_t value) { return add(value); }
    bool number_unsigned(Json::number_unsigned_t value) { return add(value); }
    bool number_float(Json::number_float_t value, const std::string&) { return add(value); }
    bool string(std::string& value) { return add(std::move(value)); }
    bool binary(Json::binary_t& value) { return add(std::move(value)); }

    bool start_array(std::size_t) { return open(Json::array()); }
    bool start_object(std::size_t) { return open(Json::object()); }
    bool end_array() { return close(); }
    bool end_object() { return close(); }

    bool key(std::string& name) {
        Level& level = open_.back();
        if (!streams_.empty()) level.key = name;
        if (level.stream != nullptr) return true;
        const auto [entry, is_new] = level.value->get_ref<Json::object_t&>().emplace(name, nullptr);
        require(is_new || repeated_ == RepeatedKeys::keep_last, source_, ": the key \"", name, "\" appears twice");
        slot_ = &entry->second;
        return true;
    }

    [[noreturn]] bool parse_error(std::size_t position, const std::string&, const Json::exception& error) const {
        // Drop the library's error id, and its quotation of the input, which may be megabytes of binary data.
        std::string_view cause = error.what();
        cause.remove_prefix(cause.find("] ") + 2);
        // "Line 1" would mislead where the text is one line of a longer file.
        constexpr std::string_view first_line = "parse error at line 1, ";
        if (cause.starts_with(first_line) && text_.find('\n') == std::string_view::npos) {
            cause.remove_prefix(first_line.size());
        }
        fail(source_, ": not valid JSON: ", cause.substr(0, cause.find("; last read")).substr(0, 200),
             excerpt(position));
    }

private:
    struct Level {
        Json* value;
        const JsonStream* stream;
        std::string key{};  // the latest
    };

    /// The few bytes around an error, with a question mark for each that a terminal might not show.
    std::string excerpt(std::size_t position) const {
        constexpr std::size_t reach = 16;
        if (text_.empty()) return {};
        std::string bytes{text_.substr(std::max(position, reach) - reach, 2 * reach)};
        for (char& c : bytes) {
            if (c < ' ' || c > '~') c = c == '\n' ? ' ' : '?';
        }
        return message(", near '", bytes, "'");
    }

    void place(Json&& value) {
        require(++values_ <= max_json_values, source_, ": JSON with more than ", max_json_values, " values");
        if (streaming()) {
            slot_ = &element_;
        } else if (!open_.empty() && open_.back().value->is_array()) {
            slot_ = &open_.back().value->emplace_back();
        }
        slot_->swap(value);
    }
    bool add(Json value) {
        place(std::move(value));
        return end_element();
    }
    bool open(Json container) {
        require(std::ssize(open_) < max_json_depth, source_, ": JSON nested more than ", max_json_depth, " deep");
        const auto stream = std::ranges::find_if(streams_, [&](const JsonStream& each) {
            return each.type == container.type() && std::ranges::equal(each.path, open_, {}, {}, &Level::key);
        });
        place(std::move(container));
        open_.push_back({slot_, stream == streams_.end() ? nullptr : &*stream});
        if (streaming()) stream->begin();
        return true;
    }
    bool close() {
        open_.pop_back();
        return end_element();
    }
    bool end_element() const {
        if (streaming()) open_.back().stream->take(open_.back().key, element_);
        return true;
    }
    bool streaming() const { return !open_.empty() && open_.back().stream != nullptr; }

    std::vector<Level> open_;
    Json element_;  // of a stream
    Json* slot_;
    std::string_view text_;
    std::string_view source_;
    RepeatedKeys repeated_;
    std::span<const JsonStream> streams_;
    Index values_ = 0;
};

inline nlohmann::json parse_streaming_json(std::string_view text, std::string_view source, RepeatedKeys repeated,
                                           std::span<const JsonStream> streams) {
    require(!text.starts_with("\xff\xfe") && !text.starts_with("\xfe\xff"), source,
            ": the text is UTF-16; save it as UTF-8");
    // The parser would take a zero byte for the end, and silently drop what follows.
    require(text.find('\0') == std::string_view::npos, source,
            ": not valid JSON: it holds zero bytes, so it is binary, damaged or not UTF-8");
    nlohmann::json value;
    JsonBuilder builder{value, text, source, repeated, streams};
    nlohmann::json::sax_parse(text, &builder);
    return value;
}

}  // namespace detail

/// Parses `text`, which may begin with a UTF-8 byte-order mark. Errors begin with `source`.
inline nlohmann::json parse_json(std::string_view text, std::string_view source,
                                 RepeatedKeys repeated = RepeatedKeys::keep_last) {
    return detail::parse_streaming_json(text, source, repeated, {});
}

}  // namespace graft
