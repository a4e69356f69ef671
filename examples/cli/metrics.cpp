#include "metrics.hpp"

#include <fstream>

#include <graft/io/files.hpp>
#include <graft/train/checkpoint_record.hpp>

#include "tensorboard.hpp"

namespace graft::cli {
namespace {

File open_log(const std::filesystem::path& path, Index keep) {
    File file{path, O_WRONLY | O_CREAT};
    if (::ftruncate(file.descriptor(), file.size() >= keep ? keep : 0) != 0) fail_on_file("write", path);
    return file;
}

void append_to(const File& log, std::string_view bytes) { log.write(log.size(), std::as_bytes(std::span{bytes})); }

/// Calls use(series, step, loss) for each line of the folder's log.
template <std::invocable<LossCurve::Series, Index, double> Use>
void for_logged_losses(const std::filesystem::path& folder, Use use) {
    std::ifstream file{folder / metrics_file};
    Index number = 0;
    for (std::string line; std::getline(file, line);) {
        const std::string where = message(folder / metrics_file, ", line ", ++number);
        const nlohmann::json json = parse_json(line, where);
        const JsonField row{json, where};
        const bool held_out = row.object().contains("eval_loss");
        use(held_out ? LossCurve::Series::held_out : LossCurve::Series::training, detail::wide_count(row["step"]),
            detail::real_or_nan(row[held_out ? "eval_loss" : "loss"]));
    }
}

}  // namespace

Metrics::Metrics(const std::filesystem::path& folder, Index steps, const MetricsMark& mark)
    : folder_(folder),
      lines_(open_log(folder / metrics_file, mark.lines)),
      events_(open_log(folder / events_file, mark.events)),
      curve_(steps) {
    if (events_.size() == 0) append_to(events_, version_event());
    for_logged_losses(folder,
                      [&](LossCurve::Series series, Index step, double loss) { curve_.add(series, step, loss); });
}

void Metrics::add(Index step, const StepReport& report) {
    const nlohmann::json row{{"step", step},
                             {"loss", report.loss},
                             {"tokens", report.targets},
                             {"input_tokens", report.tokens},
                             {"lr", report.lr},
                             {"grad_norm", report.gradient_norm},
                             {"skipped", report.skipped}};
    append_to(lines_, row.dump() + '\n');
    append_to(events_, scalars_event(step, {{"train/loss", report.loss},
                                            {"train/learning_rate", report.lr},
                                            {"train/grad_norm", report.gradient_norm}}));
    curve_.add(LossCurve::Series::training, step, report.loss);
}

void Metrics::add(Index step, const Evaluation& evaluation) {
    const nlohmann::json row{{"step", step}, {"eval_loss", evaluation.loss}, {"eval_tokens", evaluation.targets}};
    append_to(lines_, row.dump() + '\n');
    append_to(events_, scalars_event(step, {{"eval/loss", evaluation.loss}}));
    curve_.add(LossCurve::Series::held_out, step, evaluation.loss);
}

void Metrics::sync() const {
    for (const File* log : {&lines_, &events_}) {
        if (::fsync(log->descriptor()) != 0) fail_on_file("write", log->path());
    }
}

void Metrics::draw(std::string_view title) const { write_file(folder_ / curve_file, curve_.svg(title)); }

std::vector<double> read_losses(const std::filesystem::path& folder) {
    std::vector<double> losses;
    for_logged_losses(folder, [&](LossCurve::Series series, Index, double loss) {
        if (series == LossCurve::Series::training) losses.push_back(loss);
    });
    return losses;
}

}  // namespace graft::cli
