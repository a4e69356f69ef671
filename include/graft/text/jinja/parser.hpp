// Parses Jinja's statements.
#pragma once

#include <span>
#include <string>
#include <utility>

#include <graft/core/error.hpp>
#include <graft/text/jinja/expression_parser.hpp>
#include <graft/text/jinja/syntax.hpp>

namespace graft::jinja {

class Parser : ExpressionParser {
public:
    Parser(std::span<const Lexeme> lexemes, int& line) : ExpressionParser(lexemes, line) {}

    Node run() && { return block({}); }

private:
    /// Statements up to a tag that starts with one of `ends`, which is then the next lexeme.
    Node block(Words ends) {
        const Descent descent = descend();
        Node node = make(Kind::block, {});
        while (peek().kind != Lexeme::Kind::end) {
            if (peek().kind == Lexeme::Kind::data) {
                node.add(make(Kind::output, {}, constant(Text{take()})));
            } else if (accept("{{")) {
                node.add(make(Kind::output, {}, expression()));
                expect("}}");
            } else {
                expect("{%");
                if (sees(ends)) return node;
                node.add(statement());
                expect("%}");
            }
        }
        if (ends.size() > 0) fail("'", *ends.begin(), "' is missing");
        return node;
    }

    /// Closes the current tag, and reads the block after it.
    Node body(Words ends) {
        expect("%}");
        return block(ends);
    }

    /// A block that runs apart from any loop around it, with its closing word.
    Node detached_body(std::string_view end) {
        const bool outer = std::exchange(in_loop_, false);
        Node node = body({end});
        in_loop_ = outer;
        take();
        return node;
    }

    Node statement() {
        const std::string& tag = identifier();
        if (tag == "if") return branch();
        if (tag == "for") return loop();
        if (tag == "set") return assignment();
        if (tag == "macro") return macro();
        // transformers' marker of assistant turns writes its body unchanged.
        if (tag == "generation") return make(Kind::output, {}, make(Kind::capture, {}, detached_body("endgeneration")));
        require(tag == "break" || tag == "continue", "the tag '", tag, "' is not supported here");
        require(in_loop_, "'", tag, "' is outside a loop");
        return make(tag == "break" ? Kind::break_loop : Kind::continue_loop, {});
    }

    Node branch() {
        Node node = make(Kind::branch, {});
        do {
            node.add(expression());
            node.add(body({"endif", "elif", "else"}));
        } while (accept("elif"));
        if (accept("else")) {
            node.add(constant(true));
            node.add(body({"endif"}));
        }
        take();
        return node;
    }

    Node loop() {
        Node node = make(Kind::loop, {}, target());
        expect("in");
        node.add(disjunction());
        node.add(accept("if") ? expression() : constant(true));
        const bool outer = std::exchange(in_loop_, true);
        node.add(body({"endfor", "else"}));
        in_loop_ = outer;
        node.add(accept("else") ? body({"endfor"}) : make(Kind::block, {}));
        take();
        return node;
    }

    Node assignment() {
        Node node = make(Kind::assignment, {}, target());
        node.add(accept("=") ? expression() : make(Kind::capture, {}, detached_body("endset")));
        return node;
    }

    /// A name, a namespace's field, or several names to unpack into.
    Node target() {
        Node first = make(Kind::variable, identifier());
        if (accept(".")) return make(Kind::attribute, identifier(), std::move(first));
        if (!sees({","})) return first;
        Node names = make(Kind::list, {}, std::move(first));
        while (accept(",")) names.add(make(Kind::variable, identifier()));
        return names;
    }

    Node macro() {
        Node node = make(Kind::macro, identifier());
        expect("(");
        series(")", [&] {
            const std::string& name = identifier();
            node.add(make(Kind::named, name, accept("=") ? expression() : constant(Value::undefined(name))));
        });
        node.add(detached_body("endmacro"));
        return node;
    }

    bool in_loop_ = false;
};

}  // namespace graft::jinja
