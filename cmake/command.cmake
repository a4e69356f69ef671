# The graft command. All but its main() is a library, which the tests link.

graft_require_components(text)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS examples/cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/(main|choose_variant).cpp$")
if(GRAFT_PORTABLE)
    # These two use the CPU's kernels or their sizes, so each variant has its own.
    list(FILTER cli_sources EXCLUDE REGEX "/(cpu_engine|forecaster).cpp$")
endif()

add_library(graft_cli STATIC ${cli_sources})
target_include_directories(graft_cli PUBLIC examples)
target_compile_definitions(graft_cli PUBLIC GRAFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(graft_cli PUBLIC graft::text CLI11::CLI11 CURL::libcurl fmt::fmt PRIVATE graft_own_flags)

# Four translation units: the models, the same on Dry, CLI11, and the rest. Only the first repays full optimization.
graft_unity_build(graft_cli)
set_source_files_properties(examples/cli/cpu_engine.cpp examples/cli/forecaster.cpp examples/cli/arguments.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(graft_cli PRIVATE "$<$<CONFIG:Release>:-O1;-ftree-vectorize>")
set_source_files_properties(examples/cli/forecaster.cpp examples/cli/arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(NOT GRAFT_SANITIZE)
    set_source_files_properties(examples/cli/cpu_engine.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
endif()

if(GRAFT_PORTABLE)
    include(${CMAKE_CURRENT_LIST_DIR}/variants.cmake)
    return()
endif()

add_executable(graft examples/cli/main.cpp)
target_link_libraries(graft PRIVATE graft_cli graft_own_flags)

# The demo builds this only if it cannot fetch a model.
add_executable(demo_pretrain examples/demo/pretrain.cpp)
target_link_libraries(demo_pretrain PRIVATE graft_cli graft_own_flags)
target_compile_options(demo_pretrain PRIVATE $<$<CONFIG:Release>:$<IF:$<BOOL:${GRAFT_SANITIZE}>,-Og,-O2>>)
if(NOT GRAFT_BUILD_TESTS)
    set_target_properties(demo_pretrain PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
