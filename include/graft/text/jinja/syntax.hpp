// The syntax tree of a template.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <graft/text/jinja/limits.hpp>
#include <graft/text/jinja/value.hpp>

namespace graft::jinja {

struct Node {
    /// Each kind is followed by its children.
    enum class Kind {
        // Expressions.
        constant,     // Holds `value`.
        variable,     // Looks up `name`.
        list,         // elements...
        dict,         // key, value, key, value...
        attribute,    // object
        item,         // object, key
        slice,        // object, start, stop, step
        call,         // function, arguments...
        method,       // object, arguments...
        filter,       // input, arguments...
        test,         // input, arguments...
        named,        // value: a named argument, or a macro's parameter and its default
        negation,     // operand
        conjunction,  // left, right
        disjunction,  // left, right
        binary,       // left, right; `name` is the operator
        choice,       // condition, then, otherwise
        capture,      // block: its output as a string
        // Statements.
        block,       // statements...
        output,      // expression
        branch,      // condition, block, condition, block...
        loop,        // target, sequence, condition, block, otherwise
        assignment,  // target, value
        macro,       // parameters..., block
        break_loop,
        continue_loop,
    };

    Kind kind;
    int line;
    std::string name;
    std::vector<Node> children;
    Value value;
    int height = 1;

    Node(Kind node_kind, int node_line, std::string node_name = {})
        : kind(node_kind), line(node_line), name(std::move(node_name)) {}

    /// A chain such as a + b + c deepens the tree while the parser only loops, so the tree checks its own height.
    void add(Node child) {
        require_nesting(height = std::max(height, child.height + 1));
        children.push_back(std::move(child));
    }

    const Node& operator[](std::size_t index) const { return children[index]; }
};

}  // namespace graft::jinja
