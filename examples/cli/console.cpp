#include "console.hpp"

#include <fmt/core.h>

#include <graft/text/utf8.hpp>

namespace graft::cli {

std::string harmless(std::string_view text) {
    const auto is_shown = [](char32_t code) {
        return code == '\n' || code == '\t' || (code >= 0x20 && code < 0x7F) || code >= 0xA0;
    };
    std::string result;
    while (!text.empty()) {
        const auto [state, size] = utf8::scan(text);
        if (state == utf8::Prefix::State::whole && is_shown(utf8::at(text, 0).code)) {
            result += text.substr(0, size);
        } else {
            for (const unsigned char byte : text.substr(0, size)) result += fmt::format("\\x{:02x}", byte);
        }
        text.remove_prefix(size);
    }
    return result;
}

std::string with_commas(Index number) {
    return number < 1000 ? message(number) : fmt::format("{},{:03}", with_commas(number / 1000), number % 1000);
}

std::string counted(Index number, std::string_view noun) {
    return message(with_commas(number), ' ', noun, number == 1 ? "" : "s");
}

void Console::write(std::string_view text) {
    status({});
    if (!(out_ << harmless(text) << std::flush)) fail_system("cannot write to standard output");
}

void Console::status(std::string_view text) {
    if (!live_ || (text.empty() && !status_shown_)) return;
    // Wrapping is off meanwhile, since only the last row of a wrapped line would be replaced.
    err_ << message("\r\x1b[K\x1b[?7l", harmless(text), "\x1b[?7h") << std::flush;
    status_shown_ = !text.empty();
}

}  // namespace graft::cli
