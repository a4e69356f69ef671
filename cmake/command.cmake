# The graft command. All but its main() is a library, which the tests link.

find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS examples/cli/*.cpp)
set(cli_main ${PROJECT_SOURCE_DIR}/examples/cli/main.cpp)
list(REMOVE_ITEM cli_sources ${cli_main})

if(cli_sources)
    add_library(graft_cli STATIC ${cli_sources})
    target_include_directories(graft_cli PUBLIC examples)
    target_compile_definitions(graft_cli PUBLIC GRAFT_VERSION="${PROJECT_VERSION}")
    target_link_libraries(graft_cli PUBLIC graft::text CLI11::CLI11 CURL::libcurl fmt::fmt PRIVATE graft_own_flags)
    # Built alone, the command is quicker with its files spread over the cores.
    if(GRAFT_BUILD_TESTS)
        graft_unity_build(graft_cli)
    endif()
endif()

if(EXISTS ${cli_main})
    add_executable(graft ${cli_main})
    target_link_libraries(graft PRIVATE graft_cli graft_own_flags)
endif()
