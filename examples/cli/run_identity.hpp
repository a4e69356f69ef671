// What --resume must find unchanged.
#pragma once

#include <graft/train/checkpoint_record.hpp>

#include "dataset.hpp"
#include "model_files.hpp"
#include "settings.hpp"

namespace graft::cli {

/// What processes that work together must agree on, before they have read any file.
RunIdentity identify_call(Verb verb, const Settings& settings);

/// Files count by what they hold, so they may move. This fetches the model's weights, and reads every example.
RunIdentity identify_run(const Settings& settings, ModelFiles& model, const Dataset& training, const Dataset& held_out);

/// What differs, in words. A flag that is newer than `saved` differs only if it has left its default.
std::string changes_since(RunIdentity saved, const RunIdentity& now);

/// Whether --out is the folder of --adapter.
bool trains_in_place(const Settings& settings);

}  // namespace graft::cli
