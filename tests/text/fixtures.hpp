// The tiny tokenizers that tests/parity/record_text.py trains, and what the peers made of them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <graft/core/tokens.hpp>

namespace graft::test {

using Ids = std::vector<Token>;

inline std::filesystem::path text_fixture(const std::filesystem::path& name) {
    return std::filesystem::path{GRAFT_FIXTURES} / "text" / name;
}

inline std::string repeat_text(std::string_view piece, std::size_t count) {
    std::string text;
    for (std::size_t i = 0; i < count; ++i) text += piece;
    return text;
}

}  // namespace graft::test
