#pragma once

#include <string>
#include <vector>

#include "console.hpp"

namespace graft::cli {

/// The whole command. Returns its exit status: 0, 2 for a bad call or bad input, and 1 for any other failure.
int run_command(const std::vector<std::string>& arguments, Console& console);

}  // namespace graft::cli
