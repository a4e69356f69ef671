// All of a checkpoint that is not a tensor, and its form as JSON.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <graft/io/json_field.hpp>
#include <graft/train/memory_plan.hpp>

namespace graft {

/// Every release reads this version and all earlier ones.
inline constexpr Index checkpoint_version = 1;
/// A schedule counts steps in a double.
inline constexpr Index max_checkpoint_steps = Index{1} << 53;

/// What must stay the same for a run to carry on, by name: settings, and fingerprints of the data and the base model.
using RunIdentity = std::map<std::string, std::string>;

/// Such as "lr was 0.1 and is 0.2; seed was 1 and is not set". Empty if nothing differs.
inline std::string differences(RunIdentity before, RunIdentity now) {
    for (const auto& entry : now) before.try_emplace(entry.first);
    const auto shown = [](const std::string& value) { return value.empty() ? std::string{"not set"} : value; };
    std::string text;
    for (const auto& [name, value] : before) {
        if (value == now[name]) continue;
        text += message(text.empty() ? "" : "; ", name, " was ", shown(value), " and is ", shown(now[name]));
    }
    return text;
}

struct RunRecord {
    RunIdentity identity{};
    MemoryPlan plan{};
    /// Whatever else the caller needs in order to carry on.
    nlohmann::json notes = nlohmann::json::object();
};

namespace detail {

/// A count of up to 63 bits.
inline Index wide_count(const JsonField& field) {
    field.expect(field.json().is_number_unsigned() && std::in_range<Index>(field.json().get<std::uint64_t>()),
                 "expected a whole number, 0 or more");
    return field.json().get<Index>();
}

/// JSON has no numbers that are not finite, and holds them as null.
inline double real_or_nan(const JsonField& field) { return field.real(std::numeric_limits<double>::quiet_NaN()); }

struct OptimizerRecord {
    UpdateState state;
    /// In the order that their moments have.
    std::vector<std::string> parameters;
};

struct CheckpointRecord {
    RunRecord run;
    std::optional<OptimizerRecord> optimizer{};
};

inline std::string write_record(const CheckpointRecord& record) {
    const auto& [identity, plan, notes] = record.run;
    nlohmann::json json{{"version", checkpoint_version},
                        {"identity", identity},
                        {"memory_plan",
                         {{"max_tokens", plan.max_tokens},
                          {"recomputed_blocks", plan.recomputed_blocks},
                          {"offloaded_blocks", plan.offloaded_blocks}}},
                        {"notes", notes}};
    if (record.optimizer) {
        const UpdateState& state = record.optimizer->state;
        json["optimizer"] = {{"parameters", record.optimizer->parameters},
                             {"peak_lr", state.peak_lr},
                             {"steps", state.steps},
                             {"skipped", state.skipped},
                             {"skipped_in_a_row", state.skipped_in_a_row},
                             {"gradient_norm", state.gradient_norm},
                             {"lr", state.lr},
                             {"gradient_scale", state.gradient_scale}};
    }
    return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

inline OptimizerRecord read_optimizer_record(const JsonField& field) {
    OptimizerRecord record{{.peak_lr = field["peak_lr"].real(),
                            .steps = wide_count(field["steps"]),
                            .skipped = wide_count(field["skipped"]),
                            .skipped_in_a_row = wide_count(field["skipped_in_a_row"]),
                            .gradient_norm = real_or_nan(field["gradient_norm"]),
                            .lr = field["lr"].real(),
                            .gradient_scale = real_or_nan(field["gradient_scale"])},
                           {}};
    const UpdateState& state = record.state;
    field["steps"].expect(state.steps <= max_checkpoint_steps, "more than ", max_checkpoint_steps);
    field.expect(state.skipped_in_a_row <= state.skipped && state.skipped <= state.steps,
                 "more steps were skipped than taken");
    field["peak_lr"].expect(state.peak_lr >= 0, "the learning rate cannot be ", state.peak_lr);
    for (const JsonField& name : field["parameters"].elements()) record.parameters.push_back(name.text());
    return record;
}

inline CheckpointRecord read_record(const JsonField& root) {
    const Index version = root["version"].number();
    root.expect(version >= 1 && version <= checkpoint_version, "this checkpoint has version ", version,
                ", and this release of graft reads up to ", checkpoint_version);
    CheckpointRecord record;
    const JsonField identity = root["identity"];
    for (const auto& entry : identity.object()) record.run.identity[entry.first] = identity[entry.first].text();
    record.run.plan = {wide_count(root["memory_plan"]["max_tokens"]),
                       wide_count(root["memory_plan"]["recomputed_blocks"]),
                       root["memory_plan"]["offloaded_blocks"].number(0)};
    record.run.notes = root["notes"].json();
    if (root["optimizer"]) record.optimizer = read_optimizer_record(root["optimizer"]);
    return record;
}

}  // namespace detail
}  // namespace graft
