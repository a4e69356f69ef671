#include "packing.hpp"

#include "setup.hpp"

namespace graft::cli {

DataOrder order_of(const Dataset& data, const Settings& settings) {
    const Index per_step = settings.batch * settings.accumulate;
    const auto seed = static_cast<std::uint64_t>(settings.seed);
    if (!settings.pack) return {data.size(), per_step, seed, !settings.no_shuffle};

    std::vector<std::int32_t> lengths(data.size());
    for (Index i = 0; i < data.size(); ++i) lengths[i] = static_cast<std::int32_t>(data.length(i));
    // More rows than examples would change nothing, and could overflow.
    const Index tokens = std::min(per_step, data.size()) * settings.seq;
    return DataOrder::packed(std::move(lengths), tokens, seed, !settings.no_shuffle);
}

MemoryPlan plan_of(const Settings& settings) {
    return {.max_tokens = settings.pack ? settings.batch * settings.seq : any_number_of_tokens};
}

}  // namespace graft::cli
