#include "run_identity.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include <graft/io/peft_save.hpp>
#include <graft/train/fingerprint.hpp>

namespace graft::cli {
namespace {

/// Flags that name files, that act only through the tokens, or that change the result by rounding at most.
constexpr std::array free_flags{"model",  "data",    "eval-data",  "adapter", "out",
                                "device", "devices", "compute",    "threads", "no-cudnn",
                                "memory", "json",    "save-every", "resume",  "date"};

RunIdentity binding_flags(const Settings& settings) {
    RunIdentity flags;
    for (const Flag& flag : all_flags()) {
        if ((flag.verbs & train) == 0 || std::ranges::count(free_flags, flag.name) > 0) continue;
        flags[message("--", flag.name)] = show_flag(settings, flag.name);
    }
    return flags;
}

std::string identify_data(const Dataset& data) {
    if (data.empty()) return {};
    return fmt::format("{} of {} ({:016x})", counted(data.size(), "example"), counted(data.tokens(), "token"),
                       data.fingerprint());
}

std::string identify_files(const std::filesystem::path& config, const Safetensors& weights) {
    Fingerprint fingerprint;
    fingerprint.add(read_json(config).dump());
    fingerprint.add(weights);
    return fingerprint.string();
}

std::string identify_source(const Settings& settings) {
    if (settings.adapter.empty()) return {};
    if (trains_in_place(settings)) return "that of --out";  // which the run itself changes
    const std::filesystem::path folder = settings.adapter;
    const std::filesystem::path weights = folder / adapter_weights_file;
    // Loading the adapter says better what is wrong with a folder that lacks them.
    return path_exists(weights) ? identify_files(folder / adapter_config_file, Safetensors{weights}) : "missing";
}

}  // namespace

RunIdentity identify_call(Verb verb, const Settings& settings) {
    RunIdentity identity = binding_flags(settings);
    for (const char* name : {"device", "compute"}) identity[message("--", name)] = show_flag(settings, name);
    identity["the verb"] = verb == train ? "train" : verb == eval ? "eval" : "bench";
    return identity;
}

RunIdentity identify_run(const Settings& settings, ModelFiles& model, const Dataset& training,
                         const Dataset& held_out) {
    model.fetch_weights();
    RunIdentity identity = binding_flags(settings);
    identity["the model"] = identify_files(model.folder() / "config.json", Safetensors::in_folder(model.folder()));
    identity["the starting adapter"] = identify_source(settings);
    identity["the training data"] = identify_data(training);
    identity["the held-out data"] = identify_data(held_out);
    return identity;
}

std::string changes_since(RunIdentity saved, const RunIdentity& now) {
    saved.merge(binding_flags(Settings{}));
    return differences(saved, now);
}

bool trains_in_place(const Settings& settings) {
    return !settings.adapter.empty() && path_exists(settings.out) &&
           std::filesystem::equivalent(settings.adapter, settings.out);
}

}  // namespace graft::cli
