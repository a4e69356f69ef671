// An open file, with errors that name it and the cause.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <graft/core/config.hpp>
#include <graft/core/error.hpp>

namespace graft {

/// Reports that `action` failed on `path`. A wrong or forbidden path is the caller's fault, the rest the machine's.
[[noreturn]] inline void fail_on_file(std::string_view action, const std::filesystem::path& path,
                                      std::error_code cause = {errno, std::generic_category()}) {
    using enum std::errc;
    for (const std::errc wrong_path : {no_such_file_or_directory, not_a_directory, is_a_directory, permission_denied,
                                       read_only_file_system, filename_too_long, too_many_symbolic_link_levels}) {
        if (cause == wrong_path) fail("cannot ", action, " ", path, ": ", cause.message());
    }
    fail_system("cannot ", action, " ", path, ": ", cause.message());
}

/// A regular file. Reads and writes give their own offset, so several threads may use it at once.
class File {
public:
    /// `flags` are those of open(2).
    explicit File(std::filesystem::path path, int flags = O_RDONLY) : File(std::move(path), Descriptor{-1}) {
        // Without O_NONBLOCK, opening a pipe would hang before it could be refused.
        descriptor_ = ::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666);
        if (descriptor_ < 0) fail_on_file((flags & O_CREAT) != 0 ? "create" : "open", path_);
        const auto mode = status().st_mode;
        require(S_ISREG(mode), path_, S_ISDIR(mode) ? " is a folder, not a file" : " is not a regular file");
    }
    File(File&& other) noexcept : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
    File& operator=(File&&) = delete;
    ~File() {
        if (descriptor_ >= 0) ::close(descriptor_);
    }

    const std::filesystem::path& path() const { return path_; }
    int descriptor() const { return descriptor_; }
    Index size() const { return status().st_size; }

    /// Fills all of `out` with the bytes from `offset` on.
    void read(Index offset, std::span<std::byte> out) const {
        while (!out.empty()) {
            const Index count = ::pread(descriptor_, out.data(), out.size(), offset);
            if (count < 0 && errno == EINTR) continue;
            if (count < 0) fail_on_file("read", path_);
            require(count > 0, path_, " ends unexpectedly before byte ", offset);
            offset += count;
            out = out.subspan(count);
        }
    }

    void write(Index offset, std::span<const std::byte> bytes) const {
        while (!bytes.empty()) {
            const Index count = ::pwrite(descriptor_, bytes.data(), bytes.size(), offset);
            if (count < 0 && errno == EINTR) continue;
            if (count < 0) fail_on_file("write", path_);
            offset += count;
            bytes = bytes.subspan(count);
        }
    }

    /// Has the disk begin on these bytes, so that publish() waits for fewer. It is only advice.
    void start_syncing([[maybe_unused]] Index offset, [[maybe_unused]] Index count) const {
#ifdef __linux__
        ::sync_file_range(descriptor_, offset, count, SYNC_FILE_RANGE_WRITE);
#endif
    }

    /// Renames the file once its bytes are on the disk, so that not even a power cut shows part of it as `target`.
    void publish(const std::filesystem::path& target) const {
        if (::fsync(descriptor_) != 0 || ::rename(path_.c_str(), target.c_str()) != 0) fail_on_file("write", target);

        // The rename itself lasts only once the folder is synced. Some file systems cannot do that, which is no error.
        const auto folder_path = target.parent_path() / ".";
        const File folder{folder_path, Descriptor{::open(folder_path.c_str(), O_RDONLY | O_CLOEXEC)}};
        ::fsync(folder.descriptor_);
    }

private:
    enum class Descriptor : int {};

    // Delegating here first means that the destructor closes the file if the other constructor then fails.
    File(std::filesystem::path path, Descriptor descriptor)
        : path_(std::move(path)), descriptor_(static_cast<int>(descriptor)) {}

    struct stat status() const {
        struct stat result = {};
        if (::fstat(descriptor_, &result) != 0) fail_on_file("read", path_);
        return result;
    }

    std::filesystem::path path_;
    int descriptor_;
};

}  // namespace graft
