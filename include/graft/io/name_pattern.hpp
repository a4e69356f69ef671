#pragma once

#include <cstddef>
#include <iterator>
#include <regex>
#include <string>
#include <string_view>

#include <graft/core/config.hpp>
#include <graft/core/error.hpp>

namespace graft {

/// A regular expression over module paths, as adapter configs hold them. It comes from a file, so its size and the
/// time that it may take are bounded.
class NamePattern {
public:
    static constexpr std::size_t max_size = 2048;
    static constexpr Index max_steps = 1'000'000;

    explicit NamePattern(std::string source) : source_(std::move(source)) {
        require(source_.size() <= max_size, "a pattern of module names has more than ", max_size, " characters");
        try {
            regex_.assign(source_);
        } catch (const std::regex_error& error) {
            fail("the pattern ", source_, " is not supported: ", error.what());
        }
    }

    /// Whether it matches the whole of `path`.
    bool matches(std::string_view path) const {
        Budget budget{max_steps, source_};
        return std::regex_match(Cursor{path.data(), &budget}, Cursor{path.data() + path.size(), &budget}, regex_);
    }

private:
    struct Budget {
        Index steps;
        const std::string& source;
    };

    /// std::regex has no limit on backtracking, so this counts how often it looks at its position.
    struct Cursor {
        using iterator_category = std::bidirectional_iterator_tag;
        using value_type = char;
        using difference_type = std::ptrdiff_t;
        using pointer = const char*;
        using reference = const char&;

        const char* at = nullptr;
        Budget* budget = nullptr;

        reference operator*() const { return *at; }
        Cursor& operator++() { return ++at, *this; }
        Cursor& operator--() { return --at, *this; }
        Cursor operator++(int) { return {at++, budget}; }
        Cursor operator--(int) { return {at--, budget}; }
        bool operator==(const Cursor& other) const {
            if (budget != nullptr && --budget->steps < 0)
                fail("the pattern ", budget->source, " takes too long to match");
            return at == other.at;
        }
    };

    std::string source_;
    std::regex regex_;
};

}  // namespace graft
