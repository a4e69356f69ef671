cmake_minimum_required(VERSION 3.25)
project(graft VERSION 0.1.0 DESCRIPTION "Header-only fine-tuning with low-rank adapters" LANGUAGES CXX)

# A project that adds graft as a subdirectory gets the interface targets and nothing else.
option(GRAFT_BUILD_COMMAND "Build the graft command" ${PROJECT_IS_TOP_LEVEL})
option(GRAFT_BUILD_TESTS "Build the tests and the examples, and the command that they test" ${PROJECT_IS_TOP_LEVEL})
option(GRAFT_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})

include(cmake/library.cmake)
include(cmake/own_targets.cmake)

if(GRAFT_BUILD_COMMAND OR GRAFT_BUILD_TESTS)
    include(cmake/command.cmake)
    include(cmake/parity.cmake)
endif()
if(GRAFT_BUILD_TESTS)
    enable_testing()
    include(cmake/tests.cmake)
endif()
if(GRAFT_BUILD_BENCHMARKS)
    include(cmake/benchmarks.cmake)
endif()
include(cmake/cuda.cmake)
include(cmake/mpi.cmake)
