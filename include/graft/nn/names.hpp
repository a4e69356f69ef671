// Module paths, such as "model.layers.0.mlp.up_proj", and the names by which users pick them.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <graft/core/error.hpp>

namespace graft {

/// PEFT's rule: a target names a module by its whole path, or by the end of it after a dot.
inline bool names_module(std::string_view target, std::string_view path) {
    return path == target || (path.ends_with(target) && path[path.size() - target.size() - 1] == '.');
}

inline std::string_view last_name(std::string_view path) { return path.substr(path.rfind('.') + 1); }

/// Empty for a path of one name.
inline std::string_view parent_path(std::string_view path) {
    const auto dot = path.rfind('.');
    return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

/// The path that a base layer's member has while no adapter wraps it.
inline std::string without_base_layer(std::string path) {
    constexpr std::string_view step = "base_layer.";
    if (const auto at = path.rfind(step); at != std::string::npos) path.erase(at, step.size());
    return path;
}

/// Whether `target` names the module at `path`, or one that holds it.
inline bool lies_within(std::string_view target, std::string_view path) {
    for (; !path.empty(); path = parent_path(path)) {
        if (names_module(target, path)) return true;
    }
    return false;
}

/// The distinct last names of these paths, for a message.
inline std::string list_names(const std::vector<std::string>& paths) {
    std::set<std::string_view> names;
    for (const std::string& path : paths) names.insert(last_name(path));
    std::string text;
    for (const std::string_view name : names) text += message(text.empty() ? "" : ", ", name);
    return text.empty() ? "none" : text;
}

}  // namespace graft
