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
        text += fmt::format(", held-out loss {:.4f}", detail::real_or_nan(fields["eval_loss"]));
    }
    if (result.contains("eval_accuracy"))
        text += fmt::format(", accuracy {:.4f}", JsonField{result, settings.out}["eval_accuracy"].real());
    if (settings.json) result["losses"] = read_losses(settings.out);
    write_result(settings, result,
                 message(text, settings.has_adapters() ? "; the adapter is in " : "; the model is in ", settings.out),
                 console);
}

/// The last evaluation, unless the run has been asked to stop.
std::optional<Evaluation> conclude(TrainingRun& run, const Engine& engine, RunWriter* writer) {
    const std::optional<Evaluation> evaluation = run.must_stop() ? std::nullopt : run.evaluate(engine, writer);
    if (run.must_stop()) {
        fail_system("interrupted after step ", run.status().done, " of ", run.steps(),
                    "; the work so far is saved, and the same command with --resume carries on");
    }
    return evaluation;
}

/// Takes the steps that are left, saves, and evaluates. Returns the result.
nlohmann::json train_to_end(TrainingRun& run, Engine& engine, RunWriter& writer, Console& console) {
    const StopRequest stop;
    try {
        run.take_steps(engine, &writer);
    } catch (const std::exception&) {
        try {
            writer.salvage(engine, run.status(), console);
        } catch (const Error& error) {
            console.note(error.what());  // the first failure is the one to end with
        }
        throw;
    }
    writer.save_all(engine, run.status());
    const std::optional<Evaluation> evaluation = conclude(run, engine, &writer);
    nlohmann::json result = result_of(engine, run.status(), evaluation);
    writer.finish(run.status(), result);
    return result;
}

/// What the leading process tells the others of --out, which they never touch.
struct RunStart {
    RunStatus status;
    bool finished = false;
    std::optional<MemoryPlan> plan{};
};

/// The part of every process but the leading one. Its calls to the others mirror those of run_train().
void follow_training(const Settings& settings, ModelFiles& model, const TrainingData& data, Console& console) {
    settings.processes.require_agreement(identify_run(settings, model, data.training, data.held_out));
    const RunStart start = settings.processes.of_leader(RunStart{});
    if (start.finished) return;
    const FittedJob job = require_fit(settings, model, data.bounds(), start.plan);
    const auto engine = open_engine(settings, model, Weights::stored, &job);
    TrainingRun run{settings, data, start.status, console};
    prepare_training(*engine, settings, job, run.steps(), console);
    if (start.status.done > 0) engine->follow_first_process();

    const StopRequest stop;
    run.take_steps(*engine, nullptr);
    conclude(run, *engine, nullptr);
}

}  // namespace

void run_train(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    model.choose_classes(settings, ModelFiles::ClassesFrom::data);
    const TrainingData data = read_training_data(settings, model, console);
    // An adapter that has seen only plain text is later prompted with plain text, unless an earlier run chose.
    Settings recorded = settings;
    recorded.no_chat |= data.training.plain_text && data.held_out.plain_text && !settings.given.contains("no-chat");
    if (!settings.processes.leads()) return follow_training(recorded, model, data, console);
    const OutFolder out{recorded};

    RunRecord record{identify_run(recorded, model, data.training, data.held_out), plan_of(settings)};
    settings.processes.require_agreement(record.identity);
    std::optional<Checkpoint> checkpoint = out.checkpoint_to_resume(record.identity);
    const std::optional<RunNotes> resumed = checkpoint ? std::optional{read_notes(*checkpoint, out)} : std::nullopt;
    const RunStart start = settings.processes.of_leader(
        resumed ? RunStart{resumed->status, is_finished(*checkpoint), checkpoint->run().plan} : RunStart{});
    if (start.finished) {
        console.note("the run in ", settings.out, " has already finished");
        return report_training(settings, checkpoint->run().notes["result"], resumed->status, resumed->seconds, console);
    }

    if (!settings.has_adapters()) model.fetch_tokenizer();
    const FittedJob job = require_fit(settings, model, data.bounds(), start.plan);
    record.plan = job.forecast.plan;

    const auto engine = open_engine(settings, model, Weights::stored, &job);
    TrainingRun run{settings, data, start.status, console};
    prepare_training(*engine, settings, job, run.steps(), console);
    if (start.status.done > 0) {
        engine->restore(checkpoint.value());
        engine->follow_first_process();
    }
    checkpoint.reset();  // or its space on the disk would stay taken once a newer one replaces it

    RunWriter writer{out, settings, record, run.steps(), resumed, console};
    const nlohmann::json result = train_to_end(run, *engine, writer, console);
    report_training(settings, result, run.status(), writer.seconds(), console);
}

}  // namespace graft::cli
