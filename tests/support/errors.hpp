#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

#include <doctest/doctest.h>

#include <graft/core/error.hpp>

namespace graft::test {

/// How `action` fell short of raising `fault` with all of `words` in the message; empty if it did raise that.
template <std::invocable Action>
std::string error_mismatch(Fault fault, const Action& action, std::initializer_list<std::string_view> words) {
    try {
        action();
    } catch (const Error& error) {
        const std::string_view text = error.what();
        if (error.fault() != fault) return message("the other kind of fault: ", text);
        for (const std::string_view word : words) {
            if (text.find(word) == std::string_view::npos) return message("no '", word, "' in: ", text);
        }
        return {};
    }
    return "no error";
}

}  // namespace graft::test

#define GRAFT_CHECK_FAULT(fault, expression, ...) \
    CHECK(::graft::test::error_mismatch(fault, [&] { static_cast<void>(expression); }, {__VA_ARGS__}) == std::string{})

/// Checks that `expression` is refused as bad input, by a message that holds each of the strings that follow.
#define CHECK_FAILS(expression, ...) GRAFT_CHECK_FAULT(::graft::Fault::input, expression, __VA_ARGS__)

/// The same for a failure that the caller did not cause.
#define CHECK_FAILS_SYSTEM(expression, ...) GRAFT_CHECK_FAULT(::graft::Fault::system, expression, __VA_ARGS__)
