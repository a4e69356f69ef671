# Runs PROGRAM, which prints one loss a line, and fails unless the last is below a tenth of the first.

execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "\n" ";" losses "${output}")
list(GET losses 0 first)
list(GET losses -1 last)
# CMake compares reals, but cannot multiply them.
if(NOT "${last}e1" LESS first)
    message(FATAL_ERROR "the loss went from ${first} to ${last}")
endif()
