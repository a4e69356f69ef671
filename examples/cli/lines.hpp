// Streaming a text file of any size.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <graft/core/config.hpp>
#include <graft/io/file.hpp>

namespace graft::cli {

/// The longest line, and the longest row that spans several.
inline constexpr Index max_line_bytes = Index{64} << 20;

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// "FILE, line N", to begin an error with.
std::string where_in(const std::filesystem::path& path, Index line);

void require_within_limit(std::string_view text, const std::filesystem::path& path, Index line);

/// Refuses what is not UTF-8 text, and says how to convert it.
void require_text(std::string_view bytes, const std::filesystem::path& path, Index line);

class BlockReader {
public:
    explicit BlockReader(const std::filesystem::path& path);

    const std::filesystem::path& path() const { return file_.path(); }

    /// Some of the unread bytes, valid until the next call. None at the end of the file.
    std::string_view peek();
    void skip(std::size_t count) { consumed_ += count; }

private:
    File file_;
    Index offset_ = 0;
    std::string block_;
    std::size_t consumed_ = 0;
};

/// Lines of UTF-8, which end in LF, CRLF or CR.
class LineReader {
public:
    explicit LineReader(const std::filesystem::path& path) : blocks_(path) {}

    /// The next line without its ending or a byte-order mark, valid until the next call. Nothing at the end.
    std::optional<std::string_view> next();

    const std::filesystem::path& path() const { return blocks_.path(); }
    /// The number of the last line read, from 1.
    Index number() const { return number_; }
    std::string where() const { return where_in(path(), number_); }

private:
    BlockReader blocks_;
    std::string line_;
    Index number_ = 0;
};

}  // namespace graft::cli
