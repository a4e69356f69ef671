#include "run_writer.hpp"

namespace graft::cli {
namespace {

constexpr double seconds_between_checkpoints = 600;

nlohmann::json write_notes(const RunNotes& notes) {
    return {{"steps", notes.status.done},
            {"skipped_steps", notes.status.skipped},
            {"loss", notes.status.loss},
            {"tokens", notes.status.targets},
            {"evaluated_at", notes.status.evaluated_at},
            {"metrics_bytes", notes.metrics.lines},
            {"events_bytes", notes.metrics.events},
            {"seconds", notes.seconds}};
}

std::string last_name_of(const std::filesystem::path& path) {
    return path.has_filename() ? path.filename() : path.parent_path().filename();
}

Metrics begin_metrics(const OutFolder& out, RunRecord record, Index steps, const RunNotes& start) {
    if (start.status.done == 0) {
        record.notes = write_notes(start);
        out.begin(record);
    }
    return {out.path(), steps, start.metrics};
}

}  // namespace

RunNotes read_notes(const Checkpoint& checkpoint, const OutFolder& out) {
    const JsonField notes{checkpoint.run().notes, message(out.path() / checkpoint_file, ": notes")};
    return {.status = {.done = detail::wide_count(notes["steps"]),
                       .skipped = detail::wide_count(notes["skipped_steps"]),
                       .loss = detail::real_or_nan(notes["loss"]),
                       .targets = detail::wide_count(notes["tokens"]),
                       .evaluated_at = detail::wide_count(notes["evaluated_at"])},
            .metrics = {detail::wide_count(notes["metrics_bytes"]), detail::wide_count(notes["events_bytes"])},
            .seconds = notes["seconds"].real()};
}

RunWriter::RunWriter(const OutFolder& out, const Settings& settings, RunRecord record, Index steps,
                     const std::optional<RunNotes>& resumed, Console& console)
    : out_(out),
      record_(std::move(record)),
      save_every_(settings.save_every),
      title_(message(last_name_of(settings.model), " on ", last_name_of(settings.data))),
      is_new_(!resumed),
      start_(resumed.value_or(RunNotes{})),
      saved_at_(start_.status.done),
      metrics_(begin_metrics(out, record_, steps, start_)) {
    const MetricsMark found = metrics_.mark();
    if (found.lines < start_.metrics.lines || found.events < start_.metrics.events) {
        console.note("metrics up to step ", saved_at_, " are missing from ", out.path());
    }
}

RunRecord RunWriter::record_at(const RunStatus& status) const {
    metrics_.sync();
    return {record_.identity, record_.plan, write_notes({status, metrics_.mark(), seconds()})};
}

void RunWriter::save_checkpoint(Engine& engine, const RunStatus& status) {
    engine.save_checkpoint(out_.path() / checkpoint_file, record_at(status));
    saved_at_ = status.done;
    since_saving_ = {};
    metrics_.draw(title_);
}

void RunWriter::save_if_due(Engine& engine, const RunStatus& status) {
    const bool due =
        save_every_ ? status.done % *save_every_ == 0 : since_saving_.seconds() >= seconds_between_checkpoints;
    if (due && status.done > saved_at_) save_checkpoint(engine, status);
}

void RunWriter::save_all(Engine& engine, const RunStatus& status) {
    // In this order, or a run that trains in place could start again from its own result.
    save_checkpoint(engine, status);
    out_.save(engine);
}

void RunWriter::salvage(const Engine& engine, const RunStatus& status, Console& console) {
    if (!status.has_learned()) {
        if (is_new_) out_.abandon();
    } else if (!out_.holds_source()) {  // never at the price of a sound adapter
        out_.save(engine);
        metrics_.draw(title_);
        console.note("the adapter as of step ", status.done, " is in ", out_.path());
    }
}

void RunWriter::finish(const RunStatus& status, const nlohmann::json& result) {
    metrics_.draw(title_);
    RunRecord record = record_at(status);
    record.notes["result"] = result;
    graft::save_checkpoint(out_.path() / checkpoint_file, record);
}

}  // namespace graft::cli
