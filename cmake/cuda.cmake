# graft::cuda and graft::cudnn, and the CUDA parts of graft's own programs. Nothing here runs without GRAFT_CUDA.

# The tests compile all CUDA code wherever they can. The command, which is to build quickly, only where it could run.
find_program(GRAFT_NVIDIA_SMI nvidia-smi)
set(graft_cuda_default OFF)
if(CMAKE_CUDA_COMPILER OR (PROJECT_IS_TOP_LEVEL AND (GRAFT_BUILD_TESTS OR GRAFT_NVIDIA_SMI)))
    find_package(CUDAToolkit 13 QUIET)
    if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
        set(graft_cuda_default ON)
    endif()
endif()
option(GRAFT_CUDA "Build the CUDA backend" ${graft_cuda_default})
option(GRAFT_CUDNN "Use cuDNN's attention if cuDNN is found" ${PROJECT_IS_TOP_LEVEL})
if(NOT GRAFT_CUDA)
    return()
endif()

find_package(CUDAToolkit 13 REQUIRED)
if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
endif()
if(PROJECT_IS_TOP_LEVEL)
    # One architecture, whose PTX the driver compiles for any newer GPU.
    if(NOT DEFINED ENV{CUDAARCHS})
        set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "The GPUs to compile for")
    endif()
    # This would only optimize host code, for which each target chooses a level. Kernels are always optimized.
    set(CMAKE_CUDA_FLAGS_RELEASE "" CACHE STRING "nvcc's flags for a release")
endif()
enable_language(CUDA)

add_library(graft_cuda INTERFACE)
add_library(graft::cuda ALIAS graft_cuda)
target_compile_features(graft_cuda INTERFACE cxx_std_20)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # the first to know that nvcc has C++20
    target_compile_options(graft_cuda INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
else()
    target_compile_features(graft_cuda INTERFACE cuda_std_20)
endif()
target_include_directories(graft_cuda INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# Neither library needs the driver until it is called.
target_link_libraries(graft_cuda INTERFACE CUDA::cudart_static CUDA::cublasLt)
# A kernel that calls a host function is miscompiled, and nvcc would only warn. 3189 is about the name `module`.
target_compile_options(graft_cuda INTERFACE
    "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=cross-execution-space-call;--diag-error=20011,20013,20014,20015;--diag-suppress=3189>")

if(GRAFT_CUDNN)
    find_path(GRAFT_CUDNN_HEADERS cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
    find_library(GRAFT_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(GRAFT_CUDNN AND GRAFT_CUDNN_HEADERS AND GRAFT_CUDNN_LIBRARY)
    set(front_end ${PROJECT_BINARY_DIR}/cudnn-frontend)
    find_path(GRAFT_CUDNN_FRONTEND cudnn_frontend.h HINTS ${front_end}/include ${GRAFT_CUDNN_HEADERS})
    if(NOT GRAFT_CUDNN_FRONTEND)
        # NVIDIA ships these headers in its Python package.
        execute_process(COMMAND python3 -m pip install -q --no-deps --only-binary=:all: --target ${front_end}
                                nvidia-cudnn-frontend==1.23.0 ERROR_VARIABLE pip_errors)
        find_path(GRAFT_CUDNN_FRONTEND cudnn_frontend.h HINTS ${front_end}/include)
    endif()
    if(GRAFT_CUDNN_FRONTEND)
        add_library(graft_cudnn STATIC EXCLUDE_FROM_ALL include/graft/backend/cuda_cudnn.cpp)
        add_library(graft::cudnn ALIAS graft_cudnn)
        target_include_directories(graft_cudnn SYSTEM PRIVATE ${GRAFT_CUDNN_FRONTEND} ${GRAFT_CUDNN_HEADERS})
        target_compile_definitions(graft_cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB INTERFACE GRAFT_CUDNN)
        target_compile_options(graft_cudnn PRIVATE -O0)  # it only describes work, and so compiles much sooner
        # The target CUDA::nvrtc would link the driver too, and a program could then not start without one.
        target_link_libraries(graft_cudnn PUBLIC graft::cuda PRIVATE ${GRAFT_CUDNN_LIBRARY} ${CUDA_nvrtc_LIBRARY})
        set_target_properties(graft_cudnn PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    else()
        message(WARNING "Building without cuDNN, as pip could not install its front end. Set GRAFT_CUDNN_FRONTEND to "
                        "the folder of cudnn_frontend.h, or GRAFT_CUDNN to OFF.\n${pip_errors}")
    endif()
endif()

set(GRAFT_MARCH "" CACHE STRING "In place of -march=native, for programs that will run on the GPU's machine")
if(GRAFT_MARCH)
    target_compile_options(graft_own_flags INTERFACE -march=${GRAFT_MARCH})
endif()

# Sets up one of graft's own targets. clang-tidy cannot read nvcc's command lines, so it is not given them.
function(graft_cuda_target target optimization)
    target_link_libraries(${target} PRIVATE graft::cuda $<TARGET_NAME_IF_EXISTS:graft::cudnn>)
    target_compile_options(${target} PRIVATE ${optimization}
        "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Wall,-Wextra;--compress-mode=size>")
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

if(TARGET graft_cli)
    add_library(graft_cli_cuda STATIC examples/cli/cuda_engine.cu)
    target_link_libraries(graft_cli_cuda PRIVATE nlohmann_json::nlohmann_json)
    graft_cuda_target(graft_cli_cuda -O1)
    target_link_libraries(graft_cli PRIVATE graft_cli_cuda)
    target_compile_definitions(graft_cli PRIVATE GRAFT_CUDA)
endif()

if(GRAFT_BUILD_TESTS)
    # Every test so far expects the CPU's numbers, and the command would pick a GPU.
    get_directory_property(cpu_tests TESTS)
    set_property(TEST ${cpu_tests} APPEND PROPERTY ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)

    add_executable(test_cuda tests/cuda/backend.cu tests/cuda/reference.cc tests/ops/reference.cpp)
    target_include_directories(test_cuda PRIVATE tests)
    target_link_libraries(test_cuda PRIVATE doctest::doctest Eigen3::Eigen)
    graft_cuda_target(test_cuda -O0)
    graft_unity_build(test_cuda)
    target_compile_options(test_cuda PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
    add_test(NAME cuda COMMAND test_cuda)
    set_tests_properties(cuda PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(GRAFT_BUILD_BENCHMARKS)
    add_executable(graft_bench_cuda bench/cuda/kernels.cu)
    target_include_directories(graft_bench_cuda PRIVATE bench)
    target_link_libraries(graft_bench_cuda PRIVATE benchmark::benchmark)
    graft_cuda_target(graft_bench_cuda -O1)
endif()
