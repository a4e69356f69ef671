// What the verbs share: from flags to a model that is ready to run.
#pragma once

#include <memory>

#include <nlohmann/json_fwd.hpp>

#include "arguments.hpp"
#include "console.hpp"
#include "engine.hpp"
#include "model_files.hpp"
#include "settings.hpp"

namespace graft::cli {

/// The call's flags, completed by what --adapter was trained with. Refuses those that are missing or disagree.
Settings settle(Call call, const Processes& processes, Console& console);

struct FittedJob;

EngineOptions engine_options(const Settings& settings, const ModelFiles& model);
TrainedParts trained_parts(const Settings& settings);
TrainerOptions trainer_options(const Settings& settings, Index steps);

inline constexpr std::string_view mean_pooling_warning =
    "transformers and PEFT always pool the first token, so they give other results for this mean-pooled classifier";

enum class Weights { stored, random };

/// The model with --adapter loaded, if there is one. With a job, its memory keeps to that job's budget.
std::unique_ptr<Engine> open_engine(const Settings& settings, ModelFiles& model, Weights weights = Weights::stored,
                                    const FittedJob* job = nullptr);

/// Attaches fresh adapters unless --adapter gave some, readies the optimizer, and says what will be trained.
void prepare_training(Engine& engine, const Settings& settings, const FittedJob& job, Index steps, Console& console);

inline double in_gibibytes(Index bytes) { return static_cast<double>(bytes) / (1 << 30); }

/// What `train` and `bench` both report: trainable_parameters, peak_gib and footprint_gib.
nlohmann::json resource_report(const Engine& engine);

/// Writes `object` as one line with --json, and otherwise `text`.
void write_result(const Settings& settings, const nlohmann::json& object, std::string_view text, Console& console);

}  // namespace graft::cli
