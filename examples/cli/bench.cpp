#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include <graft/io/files.hpp>
#include <graft/train/fingerprint.hpp>

#include "memory.hpp"
#include "packing.hpp"
#include "progress.hpp"
#include "setup.hpp"
#include "verbs.hpp"

namespace graft::cli {
namespace {

constexpr Index untimed_steps = 2;
constexpr Index default_timed_steps = 5;

/// Fills `rows` of --seq tokens: each with one example, or with --pack with several of random lengths.
std::vector<Example> random_examples(Index rows, const Settings& settings, const ModelFiles& model, Rng& rng) {
    std::vector<Example> examples;
    for (Index row = 0; row < rows; ++row) {
        for (Index room = settings.seq; room > 0; room -= std::ssize(examples.back().input_ids)) {
            Index length = settings.pack ? 2 + rng.below(settings.seq - 1) : room;
            if (length + 2 > room) length = room;  // one token alone would have no target
            Example& example = examples.emplace_back();
            for (Index i = 0; i < length; ++i)
                example.input_ids.push_back(static_cast<Token>(rng.below(model.vocabulary())));
            if (model.classifies()) {
                example.class_label = static_cast<Token>(rng.below(model.classes()->count()));
            } else {
                example.labels = example.input_ids;
            }
        }
    }
    return examples;
}

double median(std::vector<double> values) {
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

void run_bench(const Settings& settings, Console& console) {
    const Index count = settings.batch * settings.accumulate;
    ModelFiles model{settings};
    const Weights weights = model.has_weights() ? Weights::stored : Weights::random;
    if (weights == Weights::random) console.note("using random weights, as ", model.folder(), " has no safetensors");
    model.choose_classes(settings);
    require(model.longest_example(settings.seq) == settings.seq, "--seq is past this model's ",
            model.longest_example(settings.seq), " positions");
    Fingerprint config;
    config.add(read_file(model.folder() / "config.json"));
    settings.processes.require_agreement(
        {{"the model", message(config.string(), weights == Weights::random ? " with random weights" : "")}});
    const FittedJob job = require_fit(settings, model, {max_step_tokens, settings.seq});
    const auto engine = open_engine(settings, model, weights, &job);
    const Index timed_steps = settings.steps.value_or(default_timed_steps);
    prepare_training(*engine, settings, job, untimed_steps + timed_steps, console);

    Rng rng{static_cast<std::uint64_t>(settings.seed)};
    Progress progress{console, "step", untimed_steps + timed_steps};
    std::vector<double> seconds;
    StepReport last;
    for (Index step = 0; step < untimed_steps + timed_steps; ++step) {
        const std::vector<Example> examples = random_examples(count, settings, model, rng);
        const Stopwatch stopwatch;
        last = engine->step(examples);
        if (step >= untimed_steps) seconds.push_back(stopwatch.seconds());
        if (!std::isfinite(last.gradient_norm) || last.gradient_norm == 0) {
            fail_system("the gradient norm of step ", step + 1, " is ", last.gradient_norm,
                        ", so its time would not be that of training");
        }
        progress.advance(1, last.tokens, last.targets, last.loss);
    }

    const double step_seconds = median(seconds);
    nlohmann::json result = resource_report(*engine);
    result.update({{"step_ms", 1000 * step_seconds},
                   {"tokens_per_s", last.tokens / step_seconds},
                   {"grad_norm", last.gradient_norm},
                   {"loss", last.loss}});
    write_result(settings, result,
                 fmt::format("{:.1f} ms a step (median of {}), {:.0f} tokens/s, gradient norm {:.4g}, {:.2f} GiB",
                             1000 * step_seconds, timed_steps, last.tokens / step_seconds, last.gradient_norm,
                             result["footprint_gib"].get<double>()),
                 console);
}

}  // namespace graft::cli
