#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <graft/core/config.hpp>
#include <graft/io/file.hpp>

namespace graft::cli {

inline constexpr Index max_line_bytes = Index{64} << 20;

/// Streams the lines of a file of any size. They end in LF, CRLF or CR.
class LineReader {
public:
    explicit LineReader(const std::filesystem::path& path);

    /// The next line without its ending or a byte-order mark, valid until the next call. Nothing at the end.
    std::optional<std::string_view> next();

    /// The number of the last line read, from 1.
    Index number() const { return number_; }
    /// "FILE, line N", to begin an error with.
    std::string where() const;

private:
    /// Makes sure that there are unread bytes, unless the file has ended.
    bool fill();

    File file_;
    Index offset_ = 0;
    std::string block_;
    std::size_t consumed_ = 0;
    std::string line_;
    Index number_ = 0;
};

}  // namespace graft::cli
