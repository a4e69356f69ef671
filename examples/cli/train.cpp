#include <fmt/core.h>

#include "memory.hpp"
#include "out_folder.hpp"
#include "packing.hpp"
#include "run_identity.hpp"
#include "run_writer.hpp"
#include "setup.hpp"
#include "stop_request.hpp"
#include "training_run.hpp"
#include "verbs.hpp"

namespace graft::cli {
namespace {

nlohmann::json result_of(const Engine& engine, const RunStatus& status, const std::optional<Evaluation>& evaluation) {
    nlohmann::json result = resource_report(engine);
    result.update(
        {{"loss", status.loss}, {"tokens", status.targets}, {"steps", status.done}, {"skipped_steps", status.skipped}});
    if (evaluation) result.update({{"eval_loss", evaluation->loss}, {"eval_tokens", evaluation->targets}});
    if (evaluation && evaluation->accuracy) result["eval_accuracy"] = *evaluation->accuracy;
    return result;
}

void report_training(const Settings& settings, nlohmann::json result, const RunStatus& status, double seconds,
                     Console& console) {
    std::string text =
        fmt::format("{} in {}, last loss {:.4f}", counted(status.done, "step"), clock_time(seconds), status.loss);
    if (status.skipped > 0) text += message(", ", counted(status.skipped, "step"), " skipped");
    if (const JsonField fields{result, settings.out}; fields.object().contains("eval_loss")) {
        text += fmt::format(", held-out loss {:.4f}", real_or_nan(fields["eval_loss"]));
    }
    if (result.contains("eval_accuracy"))
        text += fmt::format(", accuracy {:.4f}", JsonField{result, settings.out}["eval_accuracy"].real());
    if (settings.json) result["losses"] = read_losses(settings.out);
    write_result(settings, result,
                 message(text, settings.has_adapters() ? "; the adapter is in " : "; the model is in ", settings.out),
                 console);
}

/// Takes the steps that are left, saves, and evaluates. Returns the result.
nlohmann::json train_to_end(TrainingRun& run, Engine& engine, RunWriter& writer, Console& console) {
    const StopRequest stop;
    try {
        run.take_steps(engine, writer);
    } catch (const std::exception&) {
        try {
            writer.salvage(engine, run.status(), console);
        } catch (const Error& error) {
            console.note(error.what());  // the first failure is the one to end with
        }
        throw;
    }
    writer.save_all(engine, run.status());
    const std::optional<Evaluation> evaluation = StopRequest::pending() ? std::nullopt : run.evaluate(engine, writer);
    if (StopRequest::pending()) {
        fail_system("interrupted after step ", run.status().done, " of ", run.steps(),
                    "; the adapter so far is saved, and the same command with --resume carries on");
    }
    nlohmann::json result = result_of(engine, run.status(), evaluation);
    writer.finish(run.status(), result);
    return result;
}

}  // namespace

void run_train(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    model.choose_classes(settings, ModelFiles::ClassesFrom::data);
    const TrainingData data = read_training_data(settings, model, console);
    // An adapter that has seen only plain text is later prompted with plain text, unless an earlier run chose.
    Settings recorded = settings;
    recorded.no_chat |= data.training.plain_text && data.held_out.plain_text && !settings.given.contains("no-chat");
    const OutFolder out{recorded};

    RunRecord record{identify_run(recorded, model, data.training, data.held_out), plan_of(settings)};
    std::optional<Checkpoint> checkpoint = out.checkpoint_to_resume(record.identity);
    const std::optional<RunNotes> resumed = checkpoint ? std::optional{read_notes(*checkpoint, out)} : std::nullopt;
    if (resumed && is_finished(*checkpoint)) {
        console.note("the run in ", settings.out, " has already finished");
        return report_training(settings, checkpoint->run().notes["result"], resumed->status, resumed->seconds, console);
    }

    if (!settings.has_adapters()) model.fetch_tokenizer();
    const StepBounds bounds{std::max(data.training.size(), data.held_out.size()),
                            std::max(data.training.longest(), data.held_out.longest())};
    const FittedJob job =
        require_fit(settings, model, bounds, checkpoint ? std::optional{checkpoint->run().plan} : std::nullopt);
    record.plan = job.forecast.plan;

    const auto engine = open_engine(settings, model, Weights::stored, &job);
    TrainingRun run{settings, data, resumed ? resumed->status : RunStatus{}, console};
    prepare_training(*engine, settings, job, run.steps(), console);
    if (run.status().done > 0) engine->restore(checkpoint.value());
    checkpoint.reset();  // or its space on the disk would stay taken once a newer one replaces it

    RunWriter writer{out, settings, record, run.steps(), resumed, console};
    const nlohmann::json result = train_to_end(run, *engine, writer, console);
    report_training(settings, result, run.status(), writer.seconds(), console);
}

}  // namespace graft::cli
