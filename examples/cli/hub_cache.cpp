#include "hub_cache.hpp"

#include <algorithm>
#include <cctype>

#include <sys/file.h>

#include <graft/io/files.hpp>

#include "strings.hpp"

namespace graft::cli {

bool is_plain_name(std::string_view name) {
    const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
    return !name.empty() && !name.starts_with('.') && std::all_of(name.begin(), name.end(), is_allowed);
}

HubCache::HubCache(const std::filesystem::path& cache, std::string id) {
    if (const auto slash = id.find('/'); slash != std::string::npos) id.replace(slash, 1, "--");
    const std::string name = "models--" + id;
    folder_ = cache / name;
    locks_ = cache / ".locks" / name;
}

std::optional<std::string> HubCache::main_commit() const {
    if (!path_exists(folder_ / "refs/main")) return std::nullopt;
    const std::string commit = trim(read_file(folder_ / "refs/main"));
    return is_plain_name(commit) ? std::optional{commit} : std::nullopt;
}

void HubCache::set_main_commit(const std::string& commit) const {
    if (main_commit() == commit) return;
    create_folder(folder_ / "refs");
    write_file(folder_ / "refs/main", commit);
}

bool HubCache::holds(const std::string& commit, std::string_view file) const {
    return path_exists(snapshot(commit) / file);
}

void HubCache::link(const std::string& commit, std::string_view file, const std::string& etag) const {
    create_folder(snapshot(commit));
    std::error_code cause;
    std::filesystem::create_symlink("../../blobs/" + etag, snapshot(commit) / file, cause);
    // Another process may have made the link first.
    if (cause && !holds(commit, file)) fail_on_file("create the link", snapshot(commit) / file, cause);
}

bool HubCache::is_marked_absent(const std::string& commit, std::string_view file) const {
    return path_exists(absent_marks(commit) / file);
}

void HubCache::mark_absent(const std::string& commit, std::string_view file) const {
    create_folder(absent_marks(commit));
    const File mark{absent_marks(commit) / file, O_WRONLY | O_CREAT};
}

File HubCache::lock(const std::string& etag) const {
    create_folder(locks_);
    File file{locks_ / (etag + ".lock"), O_RDWR | O_CREAT};
    if (::flock(file.descriptor(), LOCK_EX) != 0) fail_on_file("lock", file.path());
    return file;
}

}  // namespace graft::cli
