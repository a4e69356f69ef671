#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <graft/io/file.hpp>

namespace graft::cli {

/// Records that may outgrow memory. All but the newest few MiB lie in a file that has no name, so that the system
/// frees it however the process ends. It is in TMPDIR, or else in /var/tmp, since /tmp is often memory itself.
class Spool {
public:
    /// Gives the record's offset.
    Index append(std::span<const std::byte> record);

    /// Fills `out` from within one record.
    void read(Index offset, std::span<std::byte> out) const;

private:
    void flush();

    std::optional<File> file_;
    Index flushed_ = 0;
    std::vector<std::byte> newest_;
};

}  // namespace graft::cli
