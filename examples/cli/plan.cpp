#include <fmt/core.h>

#include "memory.hpp"
#include "setup.hpp"
#include "verbs.hpp"

namespace graft::cli {

void run_plan(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    model.choose_classes(settings);
    const FittedJob job =
        fit_job(settings, model, {std::numeric_limits<Index>::max(), model.longest_example(settings.seq)});
    const Forecast& forecast = job.forecast;

    nlohmann::json result{{"trainable_parameters", forecast.parameters.trainable},
                          {"frozen_parameters", forecast.parameters.frozen},
                          {"flops", forecast.flops},
                          {"fits", job.fits},
                          {"recomputed_blocks", forecast.plan.recomputed_blocks},
                          {"least_memory_gib", in_gibibytes(job.least_budget())}};
    std::string text = fmt::format("{} and {} frozen ones\n{:.3g} FLOPs a step\n",
                                   counted(forecast.parameters.trainable, "trainable parameter"),
                                   with_commas(forecast.parameters.frozen), forecast.flops);
    using Line = std::pair<const char*, Index>;
    for (const auto& [name, bytes] : {Line{"weights", forecast.weights},
                                      {"adapters", forecast.adapters},
                                      {"optimizer", forecast.optimizer},
                                      {"activations", forecast.activations},
                                      {"workspace", forecast.workspace},
                                      {"peak", forecast.peak},
                                      {"footprint", job.footprint()}}) {
        result[message(name, "_gib")] = in_gibibytes(bytes);
        text += fmt::format("{:<12}{:>8.3f} GiB\n", name, in_gibibytes(bytes));
    }

    const std::string compromise = job.compromise(settings);
    if (!job.fits) {
        text += message("This does not fit in ", show_bytes(*job.budget), ". It needs --memory ",
                        show_bytes(job.least_budget()));
    } else {
        text += job.budget ? "This fits in " + show_bytes(*job.budget) : "This is without a limit on memory";
    }
    write_result(settings, result, message(text, compromise.empty() ? "" : ", ", compromise, '.'), console);
}

}  // namespace graft::cli
