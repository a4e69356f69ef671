#include "training_run.hpp"

#include <fmt/core.h>

#include "packing.hpp"
#include "progress.hpp"
#include "stop_request.hpp"
#include "verbs.hpp"

namespace graft::cli {

TrainingData read_training_data(const Settings& settings, ModelFiles& model, Console& console) {
    const bool has_file = !settings.eval_data.empty();
    const bool has_share = settings.holdout > 0;
    require(!has_file || !has_share, "give either --eval-data or --holdout, not both");
    require(!settings.eval_every || has_file || has_share, "--eval-every needs --eval-data or --holdout");

    Dataset training = read_usable_dataset(settings.data, model, settings, console);
    Dataset held_out =
        has_file ? read_usable_dataset(settings.eval_data, model, settings, console) : hold_out(training, settings);
    return {std::move(training), std::move(held_out)};
}

TrainingRun::TrainingRun(const Settings& settings, const TrainingData& data, const RunStatus& start, Console& console)
    : settings_(settings),
      data_(data),
      console_(console),
      order_(order_of(data.training, settings)),
      steps_(settings.steps ? *settings.steps : order_.steps_in(settings.epochs)),
      status_(start) {}

bool TrainingRun::must_stop() const { return StopRequest::pending(settings_.processes); }

void TrainingRun::take_steps(Engine& engine, RunWriter* writer) {
    const Dataset& all = data_.training;
    console_.note(counted(steps_, "step"), " over ", counted(all.size(), "example"), " of ",
                  counted(all.tokens(), "token"), ", ", with_commas(all.targets()), " of them targets");
    const Index first = status_.done;
    if (first > 0) console_.note("resuming after step ", first);
    Progress progress{console_, "step", steps_, first};
    while (status_.done < steps_ && !must_stop()) {
        // Before the next step rather than after the last, so that one that was interrupted is repeated on resuming.
        if (evaluation_is_due() && !evaluate(engine, writer)) break;
        if (writer != nullptr) writer->save_if_due(engine, status_);

        const StepReport report = take_step(engine);
        if (writer != nullptr) writer->metrics().add(status_.done, report);
        progress.advance(1, report.tokens, report.targets, report.loss);
        if (status_.done == first + 1 || status_.done == steps_) progress.show();
    }
    if (status_.done == 0) fail_system("interrupted before the first step");
    if (!status_.has_learned()) fail_system("no step had a finite gradient");
}

StepReport TrainingRun::take_step(Engine& engine) {
    const StepReport report = engine.step(data_.training.examples(order_.examples_of(status_.done)));
    ++status_.done;
    status_.loss = report.loss;
    status_.targets = report.targets;
    if (report.skipped) {
        ++status_.skipped;
        console_.note("step ", status_.done, " was skipped: its gradient is not finite");
    }
    return report;
}

bool TrainingRun::evaluation_is_due() const {
    return settings_.eval_every && status_.done % *settings_.eval_every == 0 && status_.done > status_.evaluated_at;
}

std::optional<Evaluation> TrainingRun::evaluate(const Engine& engine, RunWriter* writer) {
    if (data_.held_out.empty()) return std::nullopt;
    const auto evaluation = evaluate_with_progress(engine, data_.held_out, settings_, console_);
    if (!evaluation) return std::nullopt;
    status_.evaluated_at = status_.done;
    if (writer != nullptr) writer->metrics().add(status_.done, *evaluation);
    console_.note(fmt::format("step {}: held-out loss {:.4f}", status_.done, evaluation->loss));
    return evaluation;
}

}  // namespace graft::cli
