// Tokens that are matched whole, before the model sees the text.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <utf8proc.h>

#include <graft/core/tokens.hpp>
#include <graft/text/tokenizer/component.hpp>
#include <graft/text/tokenizer/normalizer.hpp>
#include <graft/text/tokenizer/vocabulary.hpp>
#include <graft/text/utf8.hpp>

namespace graft::tokenization {

struct AddedToken {
    std::string content;
    Token id = 0;
    bool control = false;      // "special" in the file.
    bool normalized = false;   // Looked for after the normalizer has run.
    bool single_word = false;  // Not matched inside a word.
    bool strip_left = false;   // Swallows the spaces before it.
    bool strip_right = false;
};

/// Finds added tokens in text: the leftmost, and of those the longest.
class TokenMatcher {
public:
    void add(std::string_view spelling, AddedToken token) {
        if (spelling.empty()) return;
        starts_[static_cast<unsigned char>(spelling.front())] = true;
        std::size_t node = 0;
        for (const char byte : spelling) {
            node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
            if (node == trie_.size()) trie_.emplace_back();
        }
        require(trie_.size() <= max_added_bytes, "the tokenizer's added tokens are over the limit of ", max_added_bytes,
                " bytes");
        trie_[node].token = std::make_unique<AddedToken>(std::move(token));
    }

    /// Calls visit(range, token) on each match, and with a null token on the text between. A control token is no
    /// match where is_literal(range) holds.
    template <std::predicate<ByteRange> IsLiteral, std::invocable<ByteRange, const AddedToken*> Visit>
    void partition(std::string_view text, const IsLiteral& is_literal, const Visit& visit) const {
        std::size_t done = 0;
        for (std::size_t position = 0; position < text.size();) {
            ByteRange range{position, position + 1};
            const AddedToken* token = longest(text, range);
            position = range.end;
            if (token == nullptr || (token->control && is_literal(range))) continue;
            if (token->single_word && touches_word(text, range)) continue;

            if (token->strip_left)
                range.begin = done + utf8::skip_backward(text.substr(done), range.begin - done, utf8::is_space);
            if (token->strip_right) range.end = utf8::skip_forward(text, range.end, utf8::is_space);
            if (range.begin > done) visit(ByteRange{done, range.begin}, nullptr);
            visit(range, token);
            done = position = range.end;
        }
        if (done < text.size()) visit(ByteRange{done, text.size()}, nullptr);
    }

private:
    struct Node {
        std::map<char, std::size_t> children;
        std::unique_ptr<AddedToken> token;
    };

    /// The longest token that starts at range.begin, if any, and then range.end is moved to its end.
    const AddedToken* longest(std::string_view text, ByteRange& range) const {
        if (!starts_[static_cast<unsigned char>(text[range.begin])]) return nullptr;
        const AddedToken* found = nullptr;
        const Node* node = trie_.data();
        for (std::size_t position = range.begin; position < text.size(); ++position) {
            const auto child = node->children.find(text[position]);
            if (child == node->children.end()) break;
            node = &trie_[child->second];
            if (node->token) {
                found = node->token.get();
                range.end = position + 1;
            }
        }
        return found;
    }

    static bool touches_word(std::string_view text, ByteRange range) {
        const auto in_word = [](utf8::Character character) {
            const auto category = utf8::category(character.code);
            const bool joiner = character.code == 0x200C || character.code == 0x200D;
            return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
                   category == UTF8PROC_CATEGORY_PC || joiner;
        };
        return (range.begin > 0 && in_word(utf8::before(text, range.begin))) ||
               (range.end < text.size() && in_word(utf8::at(text, range.end)));
    }

    std::vector<Node> trie_ = std::vector<Node>(1);
    std::array<bool, 256> starts_{};
};

class AddedTokens {
public:
    AddedTokens(const JsonField& spec, const Vocabulary& vocabulary, const Normalizer& normalizer)
        : id_count_(vocabulary.size()) {
        for (const JsonField& entry : spec.elements()) {
            AddedToken token = read(entry);
            // `tokenizers` numbers added tokens itself. A file that disagrees has no one right reading.
            const auto known = find(token.content) ? find(token.content) : vocabulary.find(token.content);
            token.id = known ? *known : id_count_++;
            entry.expect(!entry["id"] || entry["id"].number() == token.id, "the id of '", token.content, "' should be ",
                         token.id);
            ids_[token.content] = token.id;
            tokens_[token.id] = std::move(token);
        }
        for (const auto& [id, token] : tokens_) {
            if (token.normalized) {
                normalized_.add(normalizer(token.content), token);
            } else {
                raw_.add(token.content, token);
            }
        }
    }

    const TokenMatcher& in_raw_text() const { return raw_; }
    const TokenMatcher& in_normalized_text() const { return normalized_; }

    /// How many ids these and the model's vocabulary take together.
    Token id_count() const { return id_count_; }

    std::optional<Token> find(std::string_view content) const {
        const auto found = ids_.find(content);
        return found == ids_.end() ? std::nullopt : std::optional{found->second};
    }

    const AddedToken* find(Token id) const {
        const auto found = tokens_.find(id);
        return found == tokens_.end() ? nullptr : &found->second;
    }

    /// In increasing order.
    std::vector<Token> control_ids() const {
        std::vector<Token> ids;
        for (const auto& [id, token] : tokens_) {
            if (token.control) ids.push_back(id);
        }
        return ids;
    }

private:
    static AddedToken read(const JsonField& spec) {
        allow_only(spec, {"id", "content", "special", "normalized", "single_word", "lstrip", "rstrip", "__type"});
        spec.expect(!spec["content"].text().empty(), "the content is empty");
        const bool control = spec["special"].flag(false);
        return {.content = std::string{checked_spelling(spec["content"].text(), spec)},
                .control = control,
                .normalized = spec["normalized"].flag(!control),
                .single_word = spec["single_word"].flag(false),
                .strip_left = spec["lstrip"].flag(false),
                .strip_right = spec["rstrip"].flag(false)};
    }

    std::map<Token, AddedToken> tokens_;
    std::map<std::string, Token, std::less<>> ids_;
    TokenMatcher raw_;
    TokenMatcher normalized_;
    Token id_count_;
};

}  // namespace graft::tokenization
