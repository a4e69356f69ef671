// Parses Jinja's expressions by recursive descent, from the loosest operator to the tightest.
#pragma once

#include <algorithm>
#include <charconv>
#include <concepts>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <graft/core/error.hpp>
#include <graft/text/jinja/lexer.hpp>
#include <graft/text/jinja/syntax.hpp>

namespace graft::jinja {

class ExpressionParser {
protected:
    using Kind = Node::Kind;
    using Words = std::initializer_list<std::string_view>;

    /// `line` follows the work, so that the caller can say where an error arose.
    ExpressionParser(std::span<const Lexeme> lexemes, int& line) : rest_(lexemes), line_(line) {}

    const Lexeme& peek(std::size_t ahead = 0) const { return rest_[std::min(ahead, rest_.size() - 1)]; }

    /// Whether a coming lexeme is one of these keywords or symbols.
    bool sees(Words words, std::size_t ahead = 0) const {
        const Lexeme& lexeme = peek(ahead);
        return (lexeme.kind == Lexeme::Kind::name || lexeme.kind == Lexeme::Kind::symbol) &&
               std::find(words.begin(), words.end(), lexeme.text) != words.end();
    }

    const std::string& take() {
        const Lexeme& lexeme = peek();
        line_ = lexeme.line;
        if (rest_.size() > 1) rest_ = rest_.subspan(1);
        return lexeme.text;
    }

    bool accept(std::string_view word) { return sees({word}) && !take().empty(); }

    void expect(std::string_view word) {
        if (!accept(word)) fail("expected '", word, "', not '", take(), "'");
    }

    const std::string& identifier() {
        if (peek().kind != Lexeme::Kind::name) fail("expected a name, not '", take(), "'");
        return take();
    }

    template <std::same_as<Node>... Children>
    Node make(Kind kind, std::string name, Children... children) const {
        Node node{kind, line_, std::move(name)};
        (node.add(std::move(children)), ...);
        return node;
    }

    Node constant(Value value) const {
        Node node = make(Kind::constant, {});
        node.value = std::move(value);
        return node;
    }

    /// Calls parse_one for each of a series that is separated by commas, up to and including `close`.
    template <std::invocable ParseOne>
    void series(std::string_view close, ParseOne parse_one) {
        while (!accept(close)) {
            parse_one();
            if (!sees({close})) expect(",");
        }
    }

    [[nodiscard]] Descent descend() { return Descent{depth_}; }

    Node expression() {
        const Descent descent = descend();
        Node node = disjunction();
        while (accept("if")) {
            Node condition = disjunction();
            Node otherwise = accept("else") ? expression() : constant({});
            node = make(Kind::choice, {}, std::move(condition), std::move(node), std::move(otherwise));
        }
        return node;
    }

    Node disjunction() { return chain(Kind::disjunction, {"or"}, &ExpressionParser::conjunction); }

private:
    Node chain(Kind kind, Words operators, Node (ExpressionParser::*operand)()) {
        Node node = (this->*operand)();
        while (sees(operators)) {
            const std::string& name = take();
            Node right = (this->*operand)();
            node = make(kind, name, std::move(node), std::move(right));
        }
        return node;
    }

    Node conjunction() { return chain(Kind::conjunction, {"and"}, &ExpressionParser::negation); }

    Node negation() {
        if (!accept("not")) return comparison();
        const Descent descent = descend();
        return negated(negation(), true);
    }

    Node negated(Node node, bool negate) const {
        if (negate) return make(Kind::negation, {}, std::move(node));
        return node;
    }

    Node comparison() {
        const auto sees_operator = [&] {
            return sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1));
        };
        Node left = sum();
        if (!sees_operator()) return left;
        const bool negate = accept("not");
        const std::string& name = take();
        Node right = sum();
        require(!sees_operator(), "a chain of comparisons is not supported");
        return negated(make(Kind::binary, name, std::move(left), std::move(right)), negate);
    }

    Node sum() { return chain(Kind::binary, {"+", "-"}, &ExpressionParser::concatenation); }
    Node concatenation() { return chain(Kind::binary, {"~"}, &ExpressionParser::product); }
    Node product() { return chain(Kind::binary, {"*", "/", "//", "%", "**"}, &ExpressionParser::filtered); }

    Node filtered() {
        Node node = signed_operand();
        while (sees({"|", "is"})) node = take() == "is" ? test(std::move(node)) : filter(std::move(node));
        return node;
    }

    Node filter(Node input) {
        Node node = make(Kind::filter, identifier(), std::move(input));
        if (accept("(")) add_arguments(node);
        return node;
    }

    Node test(Node input) {
        const bool negate = accept("not");
        Node node = make(Kind::test, identifier(), std::move(input));
        if (accept("(")) {
            add_arguments(node);
        } else if ((peek().kind != Lexeme::Kind::symbol || sees({"["})) && !sees({"else", "or", "and"})) {
            node.add(postfixed());
        }
        return negated(std::move(node), negate);
    }

    Node signed_operand() {
        if (!sees({"-", "+"})) return postfixed();
        const Descent descent = descend();
        const std::string& sign = take();
        return make(Kind::binary, sign, constant(Integer{0}), signed_operand());
    }

    Node postfixed() {
        Node node = primary();
        while (sees({".", "[", "("})) {
            const std::string& symbol = take();
            if (symbol == "[") {
                node = subscript(std::move(node));
            } else if (symbol == "(") {
                node = make(Kind::call, {}, std::move(node));
                add_arguments(node);
            } else if (peek().kind == Lexeme::Kind::number) {
                node = make(Kind::item, {}, std::move(node), integer());
            } else {
                const std::string& name = identifier();
                node = make(accept("(") ? Kind::method : Kind::attribute, name, std::move(node));
                if (node.kind == Kind::method) add_arguments(node);
            }
        }
        return node;
    }

    Node subscript(Node object) {
        const auto bound = [&] { return sees({":", "]"}) ? constant(nullptr) : expression(); };
        Node node = make(Kind::item, {}, std::move(object), bound());
        if (accept(":")) {
            node.kind = Kind::slice;
            node.add(bound());
            node.add(accept(":") ? bound() : constant(nullptr));
        }
        expect("]");
        return node;
    }

    void add_arguments(Node& node) {
        series(")", [&] {
            if (!sees({"="}, 1)) return node.add(expression());
            const std::string& name = identifier();
            take();
            node.add(make(Kind::named, name, expression()));
        });
    }

    Node primary() {
        if (accept("true") || accept("True")) return constant(true);
        if (accept("false") || accept("False")) return constant(false);
        if (accept("none") || accept("None")) return constant(nullptr);
        if (accept("(")) return parenthesized();
        if (accept("[")) return list(make(Kind::list, {}), "]");
        if (accept("{")) return dict();
        switch (peek().kind) {
            case Lexeme::Kind::name: return make(Kind::variable, take());
            case Lexeme::Kind::string: return adjacent_strings();
            case Lexeme::Kind::number:
                require(!sees({"."}, 1), "numbers with a fraction are not supported");
                return integer();
            default: fail("expected an expression, not '", take(), "'");
        }
    }

    Node integer() {
        const std::string& digits = take();
        Integer number = 0;
        const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
        require(error == std::errc{} && end == digits.data() + digits.size(), "the number ", digits,
                " is not supported");
        return constant(number);
    }

    Node adjacent_strings() {
        Text text;
        while (peek().kind == Lexeme::Kind::string) text += take();
        return constant(std::move(text));
    }

    /// A tuple is read as a list.
    Node parenthesized() {
        if (accept(")")) return make(Kind::list, {});
        Node first = expression();
        if (accept(",")) return list(make(Kind::list, {}, std::move(first)), ")");
        expect(")");
        return first;
    }

    Node list(Node node, std::string_view close) {
        series(close, [&] { node.add(expression()); });
        return node;
    }

    Node dict() {
        Node node = make(Kind::dict, {});
        series("}", [&] {
            node.add(expression());
            expect(":");
            node.add(expression());
        });
        return node;
    }

    std::span<const Lexeme> rest_;
    int& line_;
    int depth_ = 0;
};

}  // namespace graft::jinja
