#include <graft/backend/cpu.hpp>

#include "cases.hpp"
#include "wall_clock.hpp"

namespace graft::bench {
namespace {

struct WallClock {
    static CpuOptions options() {
        const std::string flags = is_sweeping() && sweep_text("case") == "layer" ? sweep_text("flags") : "";
        if (flags == "--compute=bf16") return {.products = Products::bf16};
        return {.products = flags == "--compute=int8" ? Products::int8 : Products::exact};
    }

    static double seconds(Cpu<>&, const std::invocable auto& work) { return seconds_taken(work); }
};

[[maybe_unused]] const bool cpu_cases =
    register_cases<Cpu<>, WallClock>("cpu", {{"135m", 2, 256, 576, 1536, 9, 3, 49152},
                                             {"odd", 3, 173, 700, 1900, 10, 2, 30011},
                                             {"1b", 1, 1024, 2048, 8192, 32, 8, 32000}});

}  // namespace
}  // namespace graft::bench
