# The test programs, and the checks of the headers.

find_package(doctest REQUIRED)
find_package(xtensor REQUIRED)
find_package(Threads REQUIRED)

add_library(graft_test_main OBJECT tests/main.cpp)
target_include_directories(graft_test_main PUBLIC tests)
target_compile_definitions(graft_test_main PUBLIC GRAFT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(graft_test_main PUBLIC doctest::doctest xtensor Threads::Threads graft_own_flags graft_sanitizers)
target_link_libraries(graft_cli PRIVATE graft_sanitizers)

file(GLOB_RECURSE unclaimed_tests CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} tests/*.cpp)
list(REMOVE_ITEM unclaimed_tests tests/main.cpp)
# These are programs of their own.
list(FILTER unclaimed_tests EXCLUDE REGEX "^tests/(consumer|docs|embedding|fuzz|misuse)/")

# Makes the program test_<group> from the unclaimed tests whose path below tests/ begins with `pattern`.
function(graft_test_group group pattern library)
    set(sources ${unclaimed_tests})
    list(FILTER sources INCLUDE REGEX "^tests/${pattern}")
    if(sources)
        add_executable(test_${group} ${sources})
        target_link_libraries(test_${group} PRIVATE graft_test_main ${library})
        graft_unity_build(test_${group})
        add_test(NAME ${group} COMMAND test_${group})
        list(REMOVE_ITEM unclaimed_tests ${sources})
    endif()
    return(PROPAGATE unclaimed_tests)
endfunction()

# The groups are few, since each compiles the kernels again.
graft_test_group(cli "cli/" graft_cli)
graft_test_group(text "text/" graft::text)
graft_test_group(io "io/" graft::io)
graft_test_group(ops "(ops|nn|adapters|optim)/" graft::graft)
graft_test_group(modules "(models|encoders|train)/" graft::text)
graft_test_group(library "" graft::graft)
add_dependencies(test_cli graft)  # some tests need a process of its own
foreach(group text io)
    target_compile_options(test_${group} PRIVATE -Og)  # their work is small, and this builds sooner
endforeach()

# The fuzz targets without libFuzzer, and the limits on input. This program replaces operator new.
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.cpp)
list(FILTER fuzz_sources EXCLUDE REGEX "/libfuzzer.cpp$")
add_executable(test_bad_input ${fuzz_sources})
target_link_libraries(test_bad_input PRIVATE graft_test_main graft_cli)
graft_unity_build(test_bad_input)
add_test(NAME bad_input COMMAND test_bad_input)

# Only compiled, since linking it takes Clang.
add_library(libfuzzer_entry OBJECT tests/fuzz/libfuzzer.cpp)
target_include_directories(libfuzzer_entry PRIVATE tests)
target_compile_definitions(libfuzzer_entry PRIVATE GRAFT_FUZZ_TARGET=tables_target GRAFT_FIXTURES="")
target_compile_options(libfuzzer_entry PRIVATE -O0)
target_link_libraries(libfuzzer_entry PRIVATE graft::text graft_own_flags)

include(${CMAKE_CURRENT_LIST_DIR}/headers_alone.cmake)

add_test(NAME layers
         COMMAND ${CMAKE_COMMAND} -DLIBRARY=${PROJECT_SOURCE_DIR}/include/graft
                 -P ${CMAKE_CURRENT_LIST_DIR}/check_layers.cmake)
