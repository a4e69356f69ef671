// Prints where the GPU's time went in a program's last training step. CUDA loads it into any program:
//
//     CUDA_INJECTION64_PATH=$PWD/libgraft_kernel_times.so graft bench ...
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <cupti.h>
#include <cxxabi.h>

namespace {

struct Run {
    std::uint64_t start, end;  // in nanoseconds
    std::string name;
};

constexpr std::string_view begin_update = "begin_update";

std::mutex runs_guard;
std::vector<Run> runs;

/// graft's kernels go by their own names, and the libraries' by the library.
std::string kind_of(const std::string& symbol) {
    if (symbol.find("cudnn") != std::string::npos) {
        return symbol.find("flash") != std::string::npos ? "cuDNN" : "cuDNN's other passes";
    }
    if (symbol.find("BeginUpdate") != std::string::npos) return std::string{begin_update};
    if (!symbol.starts_with("_ZN5graft")) return "cuBLASLt";
    const std::unique_ptr<char, decltype(&std::free)> plain{
        abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free};
    const std::string name = plain.get();
    const std::string before_suffix = name.substr(0, name.find("_kernel"));
    return before_suffix.substr(before_suffix.rfind(':') + 1);
}

void CUPTIAPI give_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
    *size = std::size_t{8} << 20;
    *buffer = new std::uint8_t[*size];
    *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t filled) {
    const std::scoped_lock lock{runs_guard};
    CUpti_Activity* record = nullptr;
    while (cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS) {
        const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel10*>(record);
        runs.push_back({kernel.start, kernel.end, kind_of(kernel.name)});
    }
    delete[] buffer;
}

void print_last_step() {
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    const std::scoped_lock lock{runs_guard};
    std::ranges::sort(runs, std::greater{}, &Run::start);
    // One kernel begins each step's update, so a whole step's work lies between two of them.
    const auto last = std::ranges::find(runs, begin_update, &Run::name);
    if (last == runs.end()) return;
    const std::span step{last, std::ranges::find(last + 1, runs.end(), begin_update, &Run::name)};

    std::map<std::string, double> times{{"between kernels", static_cast<double>(last->end - step.back().start)}};
    for (const Run& run : step) {
        times[run.name] += static_cast<double>(run.end - run.start);
        times["between kernels"] -= static_cast<double>(run.end - run.start);
    }
    std::multimap<double, std::string, std::greater<>> longest_first;
    for (const auto& [name, time] : times) longest_first.emplace(time / 1e6, name);
    for (const auto& [time, name] : longest_first) std::fprintf(stderr, "kernel time|%s|%.2f ms\n", name.c_str(), time);
}

}  // namespace

extern "C" int InitializeInjection() {  // NOLINT(readability-identifier-naming): the name that CUDA looks for
    return cuptiActivityRegisterCallbacks(give_buffer, take_buffer) == CUPTI_SUCCESS &&
           cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS &&
           std::atexit(print_last_step) == 0;
}
