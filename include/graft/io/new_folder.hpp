#pragma once

#include <filesystem>
#include <random>
#include <system_error>

#include <graft/io/files.hpp>

namespace graft {

/// A folder that appears under its name whole or not at all, where there was nothing or an empty folder.
class NewFolder {
public:
    explicit NewFolder(const std::filesystem::path& path) : existed_(path_exists(path)) {
        require(!path.empty(), "the folder to write has no name");
        std::error_code cause;
        require(!existed_ || (std::filesystem::is_directory(path, cause) && std::filesystem::is_empty(path, cause)),
                path, " already exists and is not an empty folder; choose another");
        path_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path), cause);
        if (cause) fail_on_file("open", path, cause);
        if (!path_.has_filename()) path_ = path_.parent_path();
        staging_ = message(path_, ".", std::random_device{}(), ".tmp");
        // Moving the empty folder aside keeps its permissions, and fails now if it could not be replaced later.
        if (existed_) std::filesystem::rename(path_, staging_, cause);
        require(!cause, "cannot replace the empty folder ", path, ": ", cause.message(), "; name one within it");
        create_folder(staging_);
    }
    NewFolder(const NewFolder&) = delete;
    NewFolder& operator=(const NewFolder&) = delete;
    ~NewFolder() {
        std::error_code ignored;
        if (existed_) std::filesystem::create_directory(path_, staging_, ignored);
        std::filesystem::remove_all(staging_, ignored);
    }

    /// Where to write a file until commit().
    std::filesystem::path operator/(const std::filesystem::path& name) const { return staging_ / name; }

    void commit() {
        std::error_code cause;
        std::filesystem::rename(staging_, path_, cause);
        if (cause) fail_on_file("write", path_, cause);
    }

private:
    bool existed_;
    std::filesystem::path path_;
    std::filesystem::path staging_;
};

}  // namespace graft
