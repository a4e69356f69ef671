#pragma once

#include <ostream>
#include <string>
#include <string_view>

#include <graft/core/config.hpp>
#include <graft/core/error.hpp>

namespace graft::cli {

/// `text` with an escape such as \x1b for each byte that could drive a terminal: every control character but the
/// line feed and the tab, and whatever is not UTF-8.
std::string harmless(std::string_view text);

/// 1234567 as "1,234,567".
std::string with_commas(Index number);

/// Such as "1 step" and "2,000 steps".
std::string counted(Index number, std::string_view noun);

/// Where results and progress go. Models and files supply much of the text, so all of it is made harmless.
class Console {
public:
    /// `live` says that `err` is a terminal, on which a line can be drawn again.
    Console(std::ostream& out, std::ostream& err, bool live) : out_(out), err_(err), live_(live) {}

    bool live() const { return live_; }

    /// Part of the result, on standard output.
    void write(std::string_view text);

    /// A line on standard error.
    template <Printable... Parts>
    void note(const Parts&... parts) {
        status({});
        err_ << harmless(message(parts...)) << std::endl;
    }

    /// A line on a terminal that the next status or note replaces.
    void status(std::string_view text);

private:
    std::ostream& out_;
    std::ostream& err_;
    bool live_;
    bool status_shown_ = false;
};

}  // namespace graft::cli
