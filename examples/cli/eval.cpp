#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "dataset.hpp"
#include "progress.hpp"
#include "run_identity.hpp"
#include "setup.hpp"
#include "stop_request.hpp"
#include "verbs.hpp"

namespace graft::cli {

std::optional<Evaluation> evaluate_with_progress(const Engine& engine, const Dataset& data, const Settings& settings,
                                                 Console& console) {
    Progress progress{console, "example", data.size()};
    // No process then holds more than in a step of training, which is what its memory was planned for.
    const Index at_once = settings.batch * std::min<Index>(settings.accumulate, settings.processes.count());
    Evaluation total{.targets = data.targets()};
    for (Index next = 0; next < data.size(); next += at_once) {
        if (StopRequest::pending(settings.processes)) return std::nullopt;
        const std::vector<Example> some = data.run(next, at_once);
        const Evaluation part = engine.evaluate(some, settings.batch);
        total.loss += part.loss * part.targets / total.targets;
        if (part.accuracy) total.accuracy = total.accuracy.value_or(0) + *part.accuracy * part.targets / total.targets;
        progress.advance(std::ssize(some), count_tokens(some), part.targets, part.loss);
    }
    return total;
}

void run_eval(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    model.choose_classes(settings);
    model.require_trained_head(settings);
    const Dataset data = read_usable_dataset(settings.data, model, settings, console);
    if (settings.processes.count() > 1) settings.processes.require_agreement(identify_run(settings, model, data, data));
    const auto engine = open_engine(settings, model);
    const Evaluation result = evaluate_with_progress(*engine, data, settings, console).value();
    require(std::isfinite(result.loss), "the loss is not finite; the model's weights or its adapter are broken");
    if (result.accuracy) {
        return write_result(settings,
                            {{"loss", result.loss}, {"tokens", result.targets}, {"accuracy", *result.accuracy}},
                            fmt::format("accuracy {:.4f}, loss {:.4f}, over {}", *result.accuracy, result.loss,
                                        counted(result.targets, "example")),
                            console);
    }
    write_result(settings, {{"loss", result.loss}, {"tokens", result.targets}, {"perplexity", result.perplexity()}},
                 fmt::format("loss {:.4f}, perplexity {:.2f}, over {}", result.loss, result.perplexity(),
                             counted(result.targets, "target token")),
                 console);
}

}  // namespace graft::cli
