#include <cmath>

#include <fmt/core.h>

#include "dataset.hpp"
#include "progress.hpp"
#include "setup.hpp"
#include "stop_request.hpp"
#include "verbs.hpp"

namespace graft::cli {

std::optional<Evaluation> evaluate_with_progress(const Engine& engine, const Dataset& data, Index batch,
                                                 Console& console) {
    Progress progress{console, "example", data.size()};
    Evaluation total{.targets = data.targets()};
    for (Index next = 0; next < data.size();) {
        if (StopRequest::pending()) return std::nullopt;
        std::vector<Example> some;
        while (std::ssize(some) < batch && next < data.size()) some.push_back(data.example(next++));
        const Evaluation part = engine.evaluate(some, batch);
        total.loss += part.loss * part.targets / total.targets;
        progress.advance(std::ssize(some), count_tokens(some), part.targets, part.loss);
    }
    return total;
}

void run_eval(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    const Dataset data = read_usable_dataset(settings.data, model, settings, console);
    const auto engine = open_engine(settings, model);
    const Evaluation result = evaluate_with_progress(*engine, data, settings.batch, console).value();
    require(std::isfinite(result.loss), "the loss is not finite; the model's weights or its adapter are broken");
    write_result(settings, {{"loss", result.loss}, {"tokens", result.targets}, {"perplexity", result.perplexity()}},
                 fmt::format("loss {:.4f}, perplexity {:.2f}, over {}", result.loss, result.perplexity(),
                             counted(result.targets, "target token")),
                 console);
}

}  // namespace graft::cli
