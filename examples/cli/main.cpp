#include <iostream>

#include <unistd.h>

#include "command.hpp"

int main(int argc, char** argv) {
    graft::cli::Console console{std::cout, std::cerr, ::isatty(STDERR_FILENO) != 0};
    return graft::cli::run_command({argv + 1, argv + argc}, console);
}
