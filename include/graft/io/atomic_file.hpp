// Writing a file so that a crash or a full disk leaves the old one.
#pragma once

#include <cstddef>
#include <filesystem>
#include <random>
#include <span>
#include <string_view>
#include <utility>

#include <graft/core/config.hpp>
#include <graft/core/error.hpp>
#include <graft/io/file.hpp>

namespace graft {

/// A file that appears under its name whole or not at all. Until commit(), any older file stays as it was.
class AtomicFile {
public:
    explicit AtomicFile(std::filesystem::path path)
        : path_(std::move(path)),
          temporary_(message(path_, ".", std::random_device{}(), ".tmp"), O_WRONLY | O_CREAT | O_EXCL) {}
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;
    ~AtomicFile() {
        if (state_ != State::committed) ::unlink(temporary_.path().c_str());
    }

    const std::filesystem::path& path() const { return path_; }

    void write(std::span<const std::byte> bytes) {
        begin_step();
        temporary_.write(size_, bytes);
        size_ += std::ssize(bytes);
        if (const Index runs = (size_ - syncing_) / sync_run; runs > 0) {
            temporary_.start_syncing(syncing_, runs * sync_run);
            syncing_ += runs * sync_run;
        }
        state_ = State::open;
    }
    void write(std::string_view text) { write(std::as_bytes(std::span{text})); }

    void commit() {
        begin_step();
        temporary_.publish(path_);
        state_ = State::committed;
    }

private:
    enum class State { open, failed, committed };

    /// Whole pages, since writing to one that is on its way to the disk may have to wait.
    static constexpr Index sync_run = Index{1} << 21;

    // A step counts as failed until it ends, so a caller that catches its error cannot commit a file with a hole.
    void begin_step() {
        require(state_ == State::open, "cannot write ", path_, " after a commit or a failed write");
        state_ = State::failed;
    }

    std::filesystem::path path_;
    File temporary_;
    Index size_ = 0;
    Index syncing_ = 0;
    State state_ = State::open;
};

/// Creates or replaces a file atomically.
inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
    AtomicFile file{path};
    file.write(bytes);
    file.commit();
}

}  // namespace graft
