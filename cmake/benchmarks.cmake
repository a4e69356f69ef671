# One Google Benchmark program, which takes its main() from that library.

graft_require_components(text)
find_package(benchmark REQUIRED)

file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cpp)
if(bench_sources)
    add_executable(graft_bench ${bench_sources})
    target_link_libraries(graft_bench PRIVATE graft::text benchmark::benchmark_main graft_own_flags)
    graft_unity_build(graft_bench)
    if(GRAFT_SANITIZE)
        target_compile_options(graft_bench PRIVATE -Og)  # such a build is not for timing, and this builds sooner
    endif()
endif()
