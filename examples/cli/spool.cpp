#include "spool.hpp"

#include <algorithm>
#include <cstdlib>
#include <string>

namespace graft::cli {
namespace {

constexpr Index spool_memory_bytes = Index{4} << 20;

File open_nameless_file() {
    const char* const chosen = std::getenv("TMPDIR");
    const std::filesystem::path folder = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
    // Unlike File's own creation, mkstemp lets no other user open it.
    std::string name = folder / "graft-XXXXXX";
    const int created = ::mkstemp(name.data());
    if (created < 0) fail_on_file("create a file in", folder);
    ::close(created);
    File file{name, O_RDWR};
    ::unlink(name.c_str());
    return file;
}

}  // namespace

Index Spool::append(std::span<const std::byte> record) {
    if (std::ssize(newest_) >= spool_memory_bytes) flush();
    const Index offset = flushed_ + std::ssize(newest_);
    newest_.insert(newest_.end(), record.begin(), record.end());
    return offset;
}

void Spool::read(Index offset, std::span<std::byte> out) const {
    if (offset < flushed_) return file_->read(offset, out);
    std::copy_n(newest_.begin() + (offset - flushed_), out.size(), out.begin());
}

void Spool::flush() {
    try {
        if (!file_) file_.emplace(open_nameless_file());
        file_->write(flushed_, newest_);
    } catch (const Error& error) {
        throw_error(error.fault(),
                    message(error.what(), "; set TMPDIR to a folder with room for the tokenized examples"));
    }
    flushed_ += std::ssize(newest_);
    newest_.clear();
}

}  // namespace graft::cli
