#pragma once

#include <filesystem>
#include <string>

#include "hub_settings.hpp"

namespace graft::cli {

/// What is wanted of a model beside its configuration.
struct Needs {
    bool weights = false;
    bool tokenizer = false;
};

/// The folder that holds a model: the argument itself if it is one, or else the snapshot of that hub id in the Hugging
/// Face cache, after downloading what is needed and missing. A complete snapshot is used without asking the hub, so a
/// model does not change between training and evaluation.
std::filesystem::path resolve_model(const std::string& folder_or_hub_id, Needs needs);

/// The same for a hub id alone, with settings other than the environment's.
std::filesystem::path resolve_hub_model(const std::string& id, Needs needs, const HubSettings& settings);

}  // namespace graft::cli
