#include "hub_settings.hpp"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <optional>

#include <graft/io/files.hpp>

#include "strings.hpp"

namespace graft::cli {
namespace {

/// The first of the variables that is set and not empty.
std::optional<std::string> environment(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        const char* value = std::getenv(name);
        if (value != nullptr && *value != '\0') return value;
    }
    return std::nullopt;
}

/// No shell has expanded a "~" that comes from an .env file or a service's settings.
std::filesystem::path expand_home(const std::string& path) {
    const auto home = environment({"HOME"});
    if (!path.starts_with("~/")) return path;
    require(home.has_value(), "cannot place the Hugging Face cache: set HF_HOME or HOME");
    return *home + path.substr(1);
}

std::string find_token(const std::filesystem::path& home) {
    const auto file = expand_home(environment({"HF_TOKEN_PATH"}).value_or(home / "token"));
    auto token = environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
    if (!token && path_exists(file)) token = read_file(file);
    std::string trimmed = trim(token.value_or(""));
    require(std::all_of(trimmed.begin(), trimmed.end(), [](char c) { return c > ' '; }),
            "the Hugging Face token, from HF_TOKEN or ", file, ", must be one word");
    return trimmed;
}

}  // namespace

HubSettings HubSettings::from_environment() {
    const std::string user_cache = environment({"XDG_CACHE_HOME"}).value_or("~/.cache");
    const auto home = expand_home(environment({"HF_HOME"}).value_or(user_cache + "/huggingface"));

    HubSettings settings;
    settings.cache = expand_home(environment({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}).value_or(home / "hub"));
    settings.endpoint = environment({"HF_ENDPOINT"}).value_or("https://huggingface.co");
    while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
    require(settings.endpoint.starts_with("https://") || settings.endpoint.starts_with("http://"),
            "HF_ENDPOINT must begin with https:// or http://, but is ", settings.endpoint);
    settings.token = find_token(home);

    const std::string offline = lower_case(environment({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}).value_or(""));
    settings.offline = offline == "1" || offline == "on" || offline == "yes" || offline == "true";
    if (const auto seconds = environment({"HF_HUB_DOWNLOAD_TIMEOUT"})) {
        const auto count = parse_count(*seconds);
        require(count > 0, "HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds, but is ", *seconds);
        settings.stall_seconds = *count;
    }
    return settings;
}

}  // namespace graft::cli
