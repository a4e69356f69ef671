#pragma once

#include <filesystem>
#include <iostream>
#include <string>

namespace graft::cli {

/// Where the Hugging Face hub and its cache are.
struct HubSettings {
    std::filesystem::path cache;
    /// Without a final slash.
    std::string endpoint;
    /// Empty for anonymous requests.
    std::string token;
    bool offline = false;
    /// How long a transfer may make no progress.
    long stall_seconds = 60;
    std::ostream* progress = &std::cerr;

    /// Reads the variables that huggingface_hub reads, with the same precedence.
    static HubSettings from_environment();
};

}  // namespace graft::cli
