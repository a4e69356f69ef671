// A model's vocabulary and merges, which are nearly all of a tokenizer.json. Keeping them as a tree would take most
// of the time to load one, so they go from the parser into flat lists.
#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include <graft/io/files.hpp>
#include <graft/io/json_field.hpp>

namespace graft::tokenization {

/// Strings that lie end to end.
class TextList {
public:
    void add(std::string_view text) { bounds_.push_back(bytes_.append(text).size()); }

    std::size_t size() const { return bounds_.size() - 1; }
    std::string_view operator[](std::size_t index) const { return joined(index, 1); }
    std::string_view joined(std::size_t first, std::size_t count) const {
        return {bytes_.data() + bounds_[first], bounds_[first + count] - bounds_[first]};
    }

private:
    std::string bytes_;
    std::vector<std::size_t> bounds_{0};
};

/// The members of "vocab" as they were written.
struct TokenTable {
    static constexpr std::size_t not_an_id = std::numeric_limits<std::size_t>::max();

    TextList spellings;
    std::vector<std::size_t> ids;

    void add(std::string_view spelling, const nlohmann::json& id) {
        spellings.add(spelling);
        ids.push_back(id.is_number_integer() ? id.get<std::size_t>() : not_an_id);
    }
};

/// The left and the right token of each merge, in turn.
struct MergeTable {
    TextList halves;

    /// A merge is written "left right" or ["left", "right"].
    void add(const nlohmann::json& entry, const JsonField& origin) {
        if (entry.is_string()) {
            const std::string_view text = entry.get_ref<const std::string&>();
            const std::size_t space = text.find(' ');
            origin.expect(space != std::string_view::npos, "'", text, "' is not a pair of tokens");
            halves.add(text.substr(0, space));
            return halves.add(text.substr(space + 1));
        }
        origin.expect(entry.is_array() && entry.size() == 2 && entry[0].is_string() && entry[1].is_string(),
                      "expected pairs of tokens");
        for (const nlohmann::json& half : entry) halves.add(half.get_ref<const std::string&>());
    }
};

/// What was left out of a tokenizer's tree. Whatever the tree does hold follows it.
struct Tables {
    TokenTable tokens;
    MergeTable merges;

    /// The rest of the file.
    nlohmann::json read(const std::filesystem::path& path) {
        const nlohmann::json outline{{"model", nlohmann::json::object()}};
        const JsonField origin = JsonField{outline, path.string()}["model"]["merges"];
        const std::array<detail::JsonStream, 2> streams{
            {{{"model", "vocab"},
              nlohmann::json::value_t::object,
              [&] { tokens = {}; },
              [&](std::string_view spelling, const nlohmann::json& id) { tokens.add(spelling, id); }},
             {{"model", "merges"},
              nlohmann::json::value_t::array,
              [&] { merges = {}; },
              [&](std::string_view, const nlohmann::json& entry) { merges.add(entry, origin); }}}};
        return detail::parse_streaming_json(read_file(path), path.string(), RepeatedKeys::keep_last, streams);
    }
};

}  // namespace graft::tokenization
