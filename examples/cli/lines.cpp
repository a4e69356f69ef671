#include "lines.hpp"

#include <algorithm>
#include <span>

#include <graft/io/files.hpp>
#include <graft/text/utf8.hpp>

namespace graft::cli {

std::string where_in(const std::filesystem::path& path, Index line) { return message(path, ", line ", line); }

void require_within_limit(std::string_view text, const std::filesystem::path& path, Index line) {
    if (std::ssize(text) <= max_line_bytes) return;
    fail(where_in(path, line), ": longer than the limit of ", max_line_bytes >> 20, " MiB");
}

void require_text(std::string_view bytes, const std::filesystem::path& path, Index line) {
    try {
        require(!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff"), "the text is UTF-16");
        require(bytes.find('\0') == std::string_view::npos, "the text has zero bytes, so it is damaged or not UTF-8");
        utf8::require_valid(bytes, "the text");
    } catch (const Error& error) {
        fail(where_in(path, line), ": ", error.what(),
             "; save it as UTF-8, or convert it with iconv -f ITS_ENCODING -t UTF-8");
    }
}

BlockReader::BlockReader(const std::filesystem::path& path) : file_(path) { refuse_lfs_pointer(file_); }

std::string_view BlockReader::peek() {
    if (consumed_ == block_.size()) {
        block_.resize(std::clamp<Index>(file_.size() - offset_, 0, 65536));
        file_.read(offset_, std::as_writable_bytes(std::span{block_}));
        offset_ += std::ssize(block_);
        consumed_ = 0;
    }
    return std::string_view{block_}.substr(consumed_);
}

std::optional<std::string_view> LineReader::next() {
    if (blocks_.peek().empty()) return std::nullopt;
    ++number_;
    line_.clear();
    for (std::string_view block; !(block = blocks_.peek()).empty();) {
        const auto* const end = std::ranges::find_if(block, [](char c) { return c == '\n' || c == '\r'; });
        line_.append(block.begin(), end);
        blocks_.skip(end - block.begin());
        require_within_limit(line_, path(), number_);
        if (end == block.end()) continue;

        blocks_.skip(1);
        if (*end == '\r' && blocks_.peek().starts_with('\n')) blocks_.skip(1);
        break;
    }
    require_text(line_, path(), number_);
    // Files that were joined end to end have a mark on later lines too.
    return std::string_view{line_}.substr(line_.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

}  // namespace graft::cli
