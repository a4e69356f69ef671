#include "lines.hpp"

#include <algorithm>
#include <span>

#include <graft/io/files.hpp>

namespace graft::cli {

LineReader::LineReader(const std::filesystem::path& path) : file_(path) { refuse_lfs_pointer(file_); }

std::string LineReader::where() const { return message(file_.path(), ", line ", number_); }

bool LineReader::fill() {
    if (consumed_ < block_.size()) return true;
    block_.resize(std::clamp<Index>(file_.size() - offset_, 0, 65536));
    file_.read(offset_, std::as_writable_bytes(std::span{block_}));
    offset_ += std::ssize(block_);
    consumed_ = 0;
    return !block_.empty();
}

std::optional<std::string_view> LineReader::next() {
    if (!fill()) return std::nullopt;
    ++number_;
    line_.clear();
    while (fill()) {
        const auto start = block_.begin() + consumed_;
        const auto end = std::find_if(start, block_.end(), [](char c) { return c == '\n' || c == '\r'; });
        line_.append(start, end);
        consumed_ += end - start;
        if (std::ssize(line_) > max_line_bytes)
            fail(where(), ": longer than the limit of ", max_line_bytes >> 20, " MiB");
        if (end == block_.end()) continue;

        if (block_[consumed_++] == '\r' && fill() && block_[consumed_] == '\n') ++consumed_;
        break;
    }
    // Files that were joined end to end have a mark on later lines too.
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    return std::string_view{line_}.substr(line_.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

}  // namespace graft::cli
