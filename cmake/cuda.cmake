# The CUDA parts of graft's own programs. Nothing here runs without GRAFT_CUDA.

# The tests compile all CUDA code wherever they can. The command, which is to build quickly, only where it could run.
find_program(GRAFT_NVIDIA_SMI nvidia-smi)
set(graft_cuda_default OFF)
if(CMAKE_CUDA_COMPILER OR GRAFT_BUILD_TESTS OR GRAFT_NVIDIA_SMI)
    find_package(CUDAToolkit 13 QUIET)
    if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
        set(graft_cuda_default ON)
    endif()
endif()
option(GRAFT_CUDA "Build the CUDA backend" ${graft_cuda_default})
option(GRAFT_CUDNN "Use cuDNN's attention if cuDNN is found" ON)
if(NOT GRAFT_CUDA)
    return()
endif()

find_package(CUDAToolkit 13 REQUIRED)
if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
endif()
# One architecture, whose PTX the driver compiles for any newer GPU.
if(NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "The GPUs to compile for")
endif()
# This would only optimize host code, for which each target chooses a level. Kernels are always optimized.
set(CMAKE_CUDA_FLAGS_RELEASE "" CACHE STRING "nvcc's flags for a release")
enable_language(CUDA)
graft_require_components(cuda)

if(GRAFT_CUDNN)
    graft_find_component(cudnn)
endif()
if(GRAFT_CUDNN AND GRAFT_CUDNN_HEADERS AND GRAFT_CUDNN_LIBRARY AND NOT GRAFT_CUDNN_FRONTEND)
    # NVIDIA ships these headers in its Python package.
    set(front_end ${PROJECT_BINARY_DIR}/cudnn-frontend)
    execute_process(COMMAND python3 -m pip install -q --no-deps --only-binary=:all: --target ${front_end}
                            nvidia-cudnn-frontend==1.23.0 ERROR_VARIABLE pip_errors)
    find_path(GRAFT_CUDNN_FRONTEND cudnn_frontend.h HINTS ${front_end}/include)
    graft_find_component(cudnn)
    if(graft_problem)
        message(WARNING "Building without cuDNN: ${graft_problem} Nor could pip install it.\n${pip_errors}")
    endif()
endif()

# Sets up one of graft's own targets. clang-tidy cannot read nvcc's command lines, so it is not given them.
function(graft_cuda_target target optimization)
    target_link_libraries(${target} PRIVATE graft::cuda $<TARGET_NAME_IF_EXISTS:graft::cudnn>)
    target_compile_options(${target} PRIVATE ${optimization}
        "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Wall,-Wextra;--compress-mode=size>")
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# A sanitized build is not for timing, so there these compile as quickly as they can. test_cuda keeps its kernels' speed.
set(optimization_for_timing -O1)
if(GRAFT_SANITIZE)
    set(optimization_for_timing -O0 --Ofast-compile=max)
endif()

if(TARGET graft_cli)
    add_library(graft_cli_cuda STATIC examples/cli/cuda_engine.cu)
    target_link_libraries(graft_cli_cuda PRIVATE nlohmann_json::nlohmann_json)
    graft_cuda_target(graft_cli_cuda "${optimization_for_timing}")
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
    graft_cuda_target(graft_bench_cuda "${optimization_for_timing}")
    if(TARGET CUDA::cupti)
        add_library(graft_kernel_times MODULE bench/cuda/kernel_times.cpp)
        target_compile_features(graft_kernel_times PRIVATE cxx_std_20)
        target_link_libraries(graft_kernel_times PRIVATE CUDA::cupti)
    endif()
endif()
