#include "hub.hpp"

#include <concepts>
#include <optional>
#include <string_view>

#include <graft/io/files.hpp>
#include <graft/io/safetensors_index.hpp>

#include "hub_cache.hpp"
#include "hub_download.hpp"

namespace graft::cli {
namespace {

/// NAME or OWNER/NAME. "--" stands for the slash in the cache, so the hub forbids it.
bool is_hub_id(std::string_view id) {
    const auto slash = id.find('/');
    return id.find("--") == std::string_view::npos && is_plain_name(id.substr(0, slash)) &&
           (slash == std::string_view::npos || is_plain_name(id.substr(slash + 1)));
}

/// Calls `obtain` on each file that is needed, and returns the first that it could not provide and that a model
/// cannot do without. The optional files come first, so that an interrupted download lacks one of the others.
template <std::predicate<std::string_view> Obtain>
std::optional<std::string> first_missing(const std::filesystem::path& snapshot, Needs needs, const Obtain& obtain) {
    obtain("generation_config.json");
    if (!obtain("config.json")) return "config.json";
    if (needs.tokenizer) {
        for (const char* file : {"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"})
            obtain(file);
        if (!obtain("tokenizer.json")) return "tokenizer.json";
    }
    if (!needs.weights || obtain(weights_file)) return std::nullopt;

    if (!obtain(shard_index_file)) return "safetensors weights (graft does not read pickled .bin weights)";
    for (const auto& [shard, tensors] : read_shard_index(snapshot / shard_index_file)) {
        require(is_plain_name(shard), snapshot / shard_index_file, " has the unusable shard name ", shard);
        if (!obtain(shard)) return shard;
    }
    return std::nullopt;
}

struct CachedCopy {
    std::filesystem::path snapshot;
    /// False if the hub may have an optional file that was never asked for.
    bool complete;
};

/// The cached snapshot, if it has every file that a model cannot do without.
std::optional<CachedCopy> find_cached(const HubCache& cache, Needs needs) {
    const auto commit = cache.main_commit();
    if (!commit) return std::nullopt;
    CachedCopy copy{cache.snapshot(*commit), true};
    const auto look = [&](std::string_view file) {
        const bool held = cache.holds(*commit, file);
        // Where the single file of weights is missing, shards must stand in for it.
        if (!held && file != weights_file && !cache.is_marked_absent(*commit, file)) copy.complete = false;
        return held;
    };
    if (first_missing(copy.snapshot, needs, look)) return std::nullopt;
    return copy;
}

}  // namespace

std::filesystem::path resolve_hub_model(const std::string& id, Needs needs, const HubSettings& settings) {
    require(is_hub_id(id), id, " is not a hub id such as OWNER/NAME");
    const HubCache cache{settings.cache, id};
    const auto cached = find_cached(cache, needs);
    if (cached && (cached->complete || settings.offline)) return cached->snapshot;
    require(!settings.offline, id, " is neither a folder nor wholly in the cache ", settings.cache,
            ", and HF_HUB_OFFLINE forbids downloading it");

    HubDownload hub{settings, id};
    std::string commit;
    try {
        commit = hub.latest_commit();
    } catch (const Error& error) {
        if (!cached && error.fault() == Fault::input) throw;
        if (!cached) fail_system(id, " is neither a folder nor wholly in the cache; ", error.what());
        *settings.progress << "using the cached " << id << " without asking for its optional files (" << error.what()
                           << ")\n";
        return cached->snapshot;
    }

    const auto fetch = [&](std::string_view file) { return hub.fetch(commit, file); };
    if (const auto missing = first_missing(cache.snapshot(commit), needs, fetch)) {
        fail(id, " at ", settings.endpoint, " has no ", *missing);
    }
    // Last, so that an interrupted update leaves the older snapshot in use.
    cache.set_main_commit(commit);
    return cache.snapshot(commit);
}

std::filesystem::path resolve_model(const std::string& folder_or_hub_id, Needs needs) {
    if (path_exists(folder_or_hub_id)) {
        require(std::filesystem::is_directory(folder_or_hub_id), folder_or_hub_id,
                " is a file; give the folder that holds the model's config.json");
        return folder_or_hub_id;
    }
    require(is_hub_id(folder_or_hub_id), "there is no folder '", folder_or_hub_id, "'");
    return resolve_hub_model(folder_or_hub_id, needs, HubSettings::from_environment());
}

}  // namespace graft::cli
