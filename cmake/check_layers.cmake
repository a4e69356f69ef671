# Checks that each folder of the library includes only from itself and the folders before it.
# Usage: cmake -DLIBRARY=path/to/include/graft -P check_layers.cmake
cmake_minimum_required(VERSION 3.25)

# "." stands for the umbrella headers, which lie in no folder and may include anything.
set(layers core quant kernels/common kernels/cpu kernels/cuda backend autograd ops nn adapters optim models io text
           interop train .)

function(find_layer header result)
    set(folder .)
    if(header MATCHES "^(kernels/[^/]+|[^/]+)/")
        set(folder ${CMAKE_MATCH_1})
    endif()
    list(FIND layers ${folder} index)
    if(index EQUAL -1)
        message(SEND_ERROR "${header}: the folder ${folder} has no place in the order of layers")
    endif()
    set(${result} ${index} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE headers FOLLOW_SYMLINKS RELATIVE ${LIBRARY} ${LIBRARY}/*.hpp ${LIBRARY}/*.cuh)
if(NOT headers)
    message(FATAL_ERROR "no headers in ${LIBRARY}")
endif()

foreach(header IN LISTS headers)
    find_layer(${header} own_layer)
    file(STRINGS ${LIBRARY}/${header} lines REGEX "^#include")
    foreach(line IN LISTS lines)
        if(line MATCHES "^#include \"")
            message(SEND_ERROR "${header}: write <graft/...> in place of ${line}")
        elseif(line MATCHES "^#include <graft/([^>]+)>")
            set(included ${CMAKE_MATCH_1})
            find_layer(${included} included_layer)
            if(included_layer GREATER own_layer)
                message(SEND_ERROR "${header} includes ${included}, which is in a later layer")
            endif()
        endif()
    endforeach()
endforeach()
