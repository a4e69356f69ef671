// A model's tokens, by id and by spelling.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/text/tokenizer/component.hpp>
#include <graft/text/tokenizer/flat_map.hpp>
#include <graft/text/tokenizer/tables.hpp>

namespace graft::tokenization {

class Vocabulary {
public:
    /// An object from spellings to ids, which must be 0, 1, 2 and so on in any order.
    Vocabulary(const JsonField& spec, TokenTable table)
        : table_(completed(std::move(table), spec)), ids_(table_.ids.size()) {
        // Of a repeated spelling, the last counts.
        std::vector<std::size_t> entries;
        for (std::size_t entry = table_.ids.size(); entry-- > 0;) {
            if (find(table_.spellings[entry])) continue;
            ids_.assign(table_.spellings[entry], static_cast<Token>(table_.ids[entry]));
            entries.push_back(entry);
        }
        spellings_.resize(entries.size());
        for (const std::size_t entry : entries) {
            const std::string_view text = checked_spelling(table_.spellings[entry], spec);
            spec.expect(table_.ids[entry] < spellings_.size(), "the id of '", text, "' is not between 0 and ",
                        size() - 1);
            std::string_view& stored = spellings_[table_.ids[entry]];
            spec.expect(stored.data() == nullptr, "'", text, "' and '", stored, "' have the same id");
            stored = text;
        }
    }

    // Models and the keys of ids_ point into this object, so it neither copies nor moves.
    Vocabulary(const Vocabulary&) = delete;
    Vocabulary& operator=(const Vocabulary&) = delete;

    Token size() const { return static_cast<Token>(spellings_.size()); }
    std::string_view spelling(Token id) const { return spellings_[static_cast<std::size_t>(id)]; }

    std::optional<Token> find(std::string_view text) const {
        const Token* id = ids_.find(text);
        return id == nullptr ? std::nullopt : std::optional{*id};
    }

    /// The id of a token that must exist, or `origin` is blamed.
    Token id_of(std::string_view text, const JsonField& origin) const {
        const auto id = find(text);
        if (!id) origin.refuse("'", text, "' is not in the vocabulary");
        return *id;
    }

private:
    static TokenTable completed(TokenTable table, const JsonField& spec) {
        for (const auto& [text, id] : spec.object()) table.add(text, id);
        return table;
    }

    TokenTable table_;
    std::vector<std::string_view> spellings_;
    FlatMap<std::string_view, Token> ids_;
};

}  // namespace graft::tokenization
