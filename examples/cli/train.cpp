#include <fmt/core.h>

#include <graft/train/data_order.hpp>

#include "dataset.hpp"
#include "out_folder.hpp"
#include "progress.hpp"
#include "setup.hpp"
#include "stop_request.hpp"
#include "verbs.hpp"

namespace graft::cli {
namespace {

struct TrainingData {
    Dataset training;
    Dataset held_out;
};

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

/// One run of steps over the data, and what came of it.
class TrainingRun {
public:
    TrainingRun(const Settings& settings, const TrainingData& data, Console& console)
        : settings_(settings),
          data_(data),
          console_(console),
          order_(data.training.size(), settings.batch * settings.accumulate, settings.seed, !settings.no_shuffle),
          steps_(settings.steps.value_or(settings.epochs * order_.steps_per_epoch())) {}

    Index steps() const { return steps_; }
    Index done() const { return std::ssize(losses_); }
    bool has_learned() const { return done() > skipped_; }

    /// Returns early, between two steps, upon a StopRequest.
    void take_steps(Engine& engine) {
        const Dataset& all = data_.training;
        console_.note(counted(steps_, "step"), " over ", counted(all.size(), "example"), " of ",
                      counted(all.tokens(), "token"), ", ", with_commas(all.targets()), " of them targets");
        Progress progress{console_, "step", steps_};
        while (done() < steps_ && !StopRequest::pending()) {
            last_ = engine.step(all.examples(order_.examples_of(done())));
            losses_.push_back(last_.loss);
            if (last_.skipped) {
                ++skipped_;
                console_.note("step ", done(), " was skipped: its gradient is not finite");
            }
            progress.advance(1, last_.tokens, last_.targets, last_.loss);
            if (done() == 1 || done() == steps_) progress.show();
            if (settings_.eval_every && done() % *settings_.eval_every == 0 && done() < steps_) evaluate(engine);
        }
        if (skipped_ == done() && skipped_ > 0) fail_system("no step had a finite gradient");
    }

    void evaluate(const Engine& engine) {
        if (data_.held_out.empty()) return;
        evaluation_ = evaluate_with_progress(engine, data_.held_out, settings_.batch, console_);
        if (evaluation_) console_.note(fmt::format("step {}: held-out loss {:.4f}", done(), evaluation_->loss));
    }

    void report(const Engine& engine, double seconds) const {
        nlohmann::json result = resource_report(engine);
        result.update({{"loss", last_.loss},
                       {"tokens", last_.targets},
                       {"losses", losses_},
                       {"steps", done()},
                       {"skipped_steps", skipped_}});
        std::string text =
            fmt::format("{} in {}, last loss {:.4f}", counted(done(), "step"), clock_time(seconds), last_.loss);
        if (skipped_ > 0) text += message(", ", counted(skipped_, "step"), " skipped");
        if (evaluation_) {
            result.update({{"eval_loss", evaluation_->loss}, {"eval_tokens", evaluation_->targets}});
            text += fmt::format(", held-out loss {:.4f}", evaluation_->loss);
        }
        write_result(settings_, result, message(text, "; the adapter is in ", settings_.out), console_);
    }

private:
    const Settings& settings_;
    const TrainingData& data_;
    Console& console_;
    DataOrder order_;
    Index steps_;
    Index skipped_ = 0;
    std::vector<double> losses_;
    StepReport last_;
    std::optional<Evaluation> evaluation_;
};

}  // namespace

void run_train(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    const TrainingData data = read_training_data(settings, model, console);
    // An adapter that has seen only plain text is later prompted with plain text, unless an earlier run chose.
    Settings recorded = settings;
    recorded.no_chat |= data.training.plain_text && data.held_out.plain_text && !settings.given.contains("no-chat");
    const OutFolder out{recorded};

    const auto engine = open_engine(settings, model);
    TrainingRun run{settings, data, console};
    prepare_training(*engine, settings, run.steps(), console);

    const StopRequest stop;
    const Stopwatch stopwatch;
    try {
        run.take_steps(*engine);
    } catch (const std::exception&) {
        // What led up to a failure may be worth keeping, but not at the price of a sound adapter.
        if (run.has_learned() && !out.holds_source()) {
            out.save(*engine);
            console.note("the adapter as of step ", run.done(), " is in ", settings.out);
        }
        throw;
    }
    if (run.done() == 0) fail_system("interrupted before the first step");
    out.save(*engine);
    run.evaluate(*engine);
    if (StopRequest::pending()) {
        fail_system("interrupted after step ", run.done(), " of ", run.steps(), "; the adapter so far is in ",
                    settings.out, ", and --adapter trains it further");
    }
    run.report(*engine, stopwatch.seconds());
}

}  // namespace graft::cli
