# The test that each header compiles alone.
#
# Most of that time would go on a few large headers. So those are precompiled, but only for the headers that include
# them anyway, and a missing include still shows.

# Sets `result` to everything that a header of graft includes, directly or through others of graft.
function(graft_find_includes header result)
    set(found ${header})
    set(unread ${header})
    while(unread)
        list(POP_FRONT unread next)
        file(STRINGS ${PROJECT_SOURCE_DIR}/include/${next} direct REGEX "^#include <")
        list(TRANSFORM direct REPLACE "^#include <([^>]+)>.*" "\\1")
        list(REMOVE_ITEM direct ${found})
        list(APPEND found ${direct})
        list(FILTER direct INCLUDE REGEX "^graft/")
        list(APPEND unread ${direct})
    endwhile()
    set(${result} ${found} PARENT_SCOPE)
endfunction()

block()
    file(GLOB_RECURSE headers FOLLOW_SYMLINKS CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
         include/graft/*.hpp)
    list(REMOVE_ITEM headers graft/train/mpi.hpp)  # mpi.cmake checks it, where there is MPI
    set(slowest_first nlohmann/json.hpp graft/kernels/cpu/simd.hpp graft/backend/runtime.hpp)

    add_library(headers_alone OBJECT EXCLUDE_FROM_ALL)
    set(targets headers_alone)
    foreach(large IN LISTS slowest_first)
        string(MAKE_C_IDENTIFIER headers_with_${large} target)
        add_library(${target} OBJECT EXCLUDE_FROM_ALL)
        target_precompile_headers(${target} PRIVATE <${large}>)
        list(APPEND targets ${target})
    endforeach()
    foreach(target IN LISTS targets)
        target_link_libraries(${target} PRIVATE graft::text graft_own_flags)
        # clang-tidy meets these headers in the tests already.
        set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endforeach()

    foreach(header IN LISTS headers)
        graft_find_includes(${header} includes)
        set(target headers_alone)
        foreach(large IN LISTS slowest_first)
            if(large IN_LIST includes AND NOT large STREQUAL header)
                string(MAKE_C_IDENTIFIER headers_with_${large} target)
                break()
            endif()
        endforeach()
        file(CONFIGURE OUTPUT headers_alone/${header}.cpp CONTENT "#include <${header}>\n")
        target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/headers_alone/${header}.cpp)
    endforeach()

    # Each is named, since Ninja does not compile the objects of a library that another only depends on.
    add_test(NAME headers_alone COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target ${targets})
    set_tests_properties(headers_alone PROPERTIES RUN_SERIAL ON)
endblock()
