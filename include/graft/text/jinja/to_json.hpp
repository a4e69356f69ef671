// The `tojson` filter as transformers defines it: Python's json.dumps, without escaping HTML or non-ASCII text.
#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include <graft/text/jinja/operators.hpp>
#include <graft/text/jinja/value.hpp>

namespace graft::jinja {

class JsonWriter {
public:
    /// `indent` is a number of spaces, or not given for a single line.
    static Text write(const Value& value, const Value& indent, bool ascii) {
        JsonWriter writer{indent, ascii};
        writer.add(value, 0);
        return writer.out_;
    }

private:
    JsonWriter(const Value& indent, bool ascii)
        : multiline_(given(indent)), ascii_(ascii), indent_(repeated(Text{" "}, multiline_ ? indent.integer() : 0)) {}

    void add(const Value& value, int depth) {
        switch (value.type()) {
            case Type::none: out_ += "null"; break;
            case Type::boolean: out_ += value.truthy() ? "true" : "false"; break;
            case Type::integer: out_ += value.printed(); break;
            case Type::string: add_string(value.text()); break;
            case Type::list:
            case Type::dict: add_container(value, depth); break;
            default: value.refuse("something that JSON can hold");
        }
    }

    void add_string(const Text& text) {
        out_ += "\"";
        out_ += text.rewritten([&](std::string_view bytes) {
            const std::string quoted = nlohmann::json(bytes).dump(-1, ' ', ascii_);
            return quoted.substr(1, quoted.size() - 2);
        });
        out_ += "\"";
    }

    void add_container(const Value& value, int depth) {
        const bool is_dict = value.is(Type::dict);
        const auto size = static_cast<std::size_t>(length(value));
        out_ += is_dict ? "{" : "[";
        for (std::size_t i = 0; i < size; ++i) {
            if (i > 0) out_ += multiline_ ? "," : ", ";
            break_line(depth + 1);
            if (is_dict) {
                add_string(Text{value.dict()[i].first});
                out_ += ": ";
            }
            add(is_dict ? value.dict()[i].second : value.list()[i], depth + 1);
        }
        if (size > 0) break_line(depth);
        out_ += is_dict ? "}" : "]";
    }

    void break_line(int depth) {
        if (!multiline_) return;
        out_ += "\n";
        out_ += repeated(indent_, depth);
    }

    bool multiline_;
    bool ascii_;
    Text indent_;
    Text out_;
};

}  // namespace graft::jinja
