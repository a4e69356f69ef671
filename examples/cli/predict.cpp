#include <algorithm>

#include <fmt/core.h>

#include "setup.hpp"
#include "verbs.hpp"

namespace graft::cli {

void run_predict(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    require(model.classifies(), "predict is for a classifier, and ", settings.model,
            " is a language model; see graft generate");
    model.choose_classes(settings);
    model.require_trained_head(settings);
    const Dataset data = read_dataset(settings.data, model, settings, console, Labels::unwanted);
    const auto engine = open_engine(settings, model);

    const std::vector<std::string>& names = model.classes()->labels;
    for (Index first = 0; first < data.size(); first += settings.batch) {
        Index row = first;
        for (const std::vector<double>& chances : engine->predict(data.run(first, settings.batch))) {
            const auto best = std::ranges::max_element(chances);
            require(std::isfinite(*best),
                    "the probabilities are not finite; the model's weights or its adapter are broken");
            const std::string& label = names[best - chances.begin()];
            const Index line = data.line(row++);
            write_result(settings, {{"line", line}, {"label", label}, {"probabilities", chances}},
                         fmt::format("line {}: {} ({:.3f})", line, label, *best), console);
        }
    }
}

}  // namespace graft::cli
