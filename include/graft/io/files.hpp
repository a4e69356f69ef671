// Reading and writing whole files.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include <graft/core/config.hpp>
#include <graft/core/error.hpp>
#include <graft/io/atomic_file.hpp>
#include <graft/io/file.hpp>
#include <graft/io/json.hpp>

namespace graft {

/// The most that is read whole: several times the largest tokenizer.json.
inline constexpr Index max_whole_file_bytes = Index{256} << 20;

/// Refuses the few lines of text that a clone without Git LFS leaves in place of a large file.
inline void refuse_lfs_pointer(const File& file) {
    constexpr std::string_view signature = "version https://git-lfs";
    std::string start(std::min(file.size(), std::ssize(signature)), '\0');
    file.read(0, std::as_writable_bytes(std::span{start}));
    require(start != signature, file.path(), " is a Git LFS pointer, not the file itself; run `git lfs pull`");
}

inline std::string read_file(const std::filesystem::path& path) {
    const File file{path};
    const Index size = file.size();
    require(size <= max_whole_file_bytes, path, " has ", size, " bytes, over the limit of ", max_whole_file_bytes);
    refuse_lfs_pointer(file);
    std::string bytes(size, '\0');
    file.read(0, std::as_writable_bytes(std::span{bytes}));
    return bytes;
}

inline nlohmann::json read_json(const std::filesystem::path& path) {
    return parse_json(read_file(path), path.string());
}

/// Creates or replaces a file atomically, indented as Hugging Face's libraries write it.
inline void write_json(const std::filesystem::path& path, const nlohmann::json& value) {
    write_file(path, value.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
}

/// Creates a folder and those above it, where they are missing.
inline void create_folder(const std::filesystem::path& path) {
    std::error_code cause;
    std::filesystem::create_directories(path, cause);
    if (cause) fail_on_file("create the folder", path, cause);
}

/// Whether `path` leads to anything. Unlike std::filesystem::exists, it reports failure as graft does.
inline bool path_exists(const std::filesystem::path& path) {
    std::error_code cause;
    const bool exists = std::filesystem::exists(path, cause);
    if (cause) fail_on_file("open", path, cause);
    return exists;
}

}  // namespace graft
