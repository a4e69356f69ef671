// The command line. CLI11 is slow to compile, so only this file's source includes it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "console.hpp"
#include "settings.hpp"

namespace graft::cli {

struct Call {
    Verb verb;
    /// From the command line and, where that is silent, from --config.
    GivenFlags flags;
};

/// `arguments` leave out the program's name. Gives nothing if they ask for help or the version, which it then writes.
std::optional<Call> parse_arguments(const std::vector<std::string>& arguments, Console& console);

}  // namespace graft::cli
