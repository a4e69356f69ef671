#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "memory.hpp"
#include "setup.hpp"
#include "verbs.hpp"

namespace graft::cli {
namespace {

/// Adds to `result` what several devices would exchange, and returns it in words.
std::string predict_exchange(const Settings& settings, const Forecast& forecast, nlohmann::json& result) {
    const Index devices = settings.processes.count();
    const double tflops =
        settings.tflops.value_or(settings.device == DeviceKind::cuda ? 200 : 0.1 * settings.threads.value());
    const Index rows = settings.batch * settings.accumulate;
    const Index own_rows = ceil_div(rows, devices);
    const Index at_once = std::clamp<Index>(forecast.plan.max_tokens / settings.seq, 1, settings.batch);
    const ExchangeForecast exchange =
        forecast_exchange(forecast.parameters.trainable * Index{sizeof(float)}, devices, settings.bandwidth * 1e9,
                          forecast.flops / (tflops * 1e12), ceil_div(own_rows, at_once));
    // Where the rows do not divide, some devices wait for the others.
    const double efficiency = exchange.efficiency * rows / (own_rows * devices);
    result.update({{"exchanged_bytes", std::llround(exchange.bytes_sent)}, {"predicted_efficiency", efficiency}});
    return fmt::format(
        "Those are for each of {} devices. Each sends {:.1f} MB a step, and receives as much.\n"
        "A prediction, not a measurement: at {:g} GB/s and {:g} TFLOP/s a device, {:.0f}% efficiency, or {:.2f} times "
        "one device.\n",
        devices, exchange.bytes_sent / 1e6, settings.bandwidth, tflops, 100 * efficiency, efficiency * devices);
}

}  // namespace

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
    if (settings.processes.count() > 1) text += predict_exchange(settings, forecast, result);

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
