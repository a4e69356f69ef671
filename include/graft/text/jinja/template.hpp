// The part of Jinja that chat templates use, as transformers runs it. Whatever else a template asks for is refused.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/core/error.hpp>
#include <graft/text/jinja/interpreter.hpp>
#include <graft/text/jinja/lexer.hpp>
#include <graft/text/jinja/limits.hpp>
#include <graft/text/jinja/parser.hpp>
#include <graft/text/utf8.hpp>

namespace graft::jinja {

class Template {
public:
    /// `name` stands for the template in messages.
    Template(std::string_view source, std::string name) : name_(std::move(name)), root_(parse(source)) {}

    /// Strings among the variables must be valid UTF-8. A `date` fixes strftime_now. Threads may share a template.
    Text render(const Dict& variables, std::string_view date = {}) const {
        int line = 1;
        try {
            return Interpreter{variables, date, line}.run(root_);
        } catch (const Error& error) {
            blame(line, error);
        }
    }

private:
    Node parse(std::string_view source) const {
        require(source.size() <= max_source_bytes, name_, " is over the limit of ", max_source_bytes, " bytes");
        utf8::require_valid(source, name_);
        int line = 1;
        try {
            const std::vector<Lexeme> lexemes = Lexer{source, line}.run();
            return Parser{lexemes, line}.run();
        } catch (const Error& error) {
            blame(line, error);
        }
    }

    [[noreturn]] void blame(int line, const Error& error) const { fail(name_, ", line ", line, ": ", error.what()); }

    std::string name_;
    Node root_;
};

}  // namespace graft::jinja
