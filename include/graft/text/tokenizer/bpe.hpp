// Byte-pair encoding: a word starts as its characters, and the best-ranked pair of neighbours is merged until none is
// left.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/text/tokenizer/alphabets.hpp>
#include <graft/text/tokenizer/component.hpp>
#include <graft/text/tokenizer/flat_map.hpp>
#include <graft/text/tokenizer/tables.hpp>
#include <graft/text/tokenizer/vocabulary.hpp>
#include <graft/text/utf8.hpp>

namespace graft::tokenization {

class Bpe {
    static constexpr std::uint32_t nowhere = std::numeric_limits<std::uint32_t>::max();
    static constexpr Token absorbed = -1;

    /// A link in the word's list of tokens.
    struct Symbol {
        Token id;
        std::uint32_t previous;
        std::uint32_t next;
    };

    struct Merge {
        std::uint32_t rank;
        Token result;
    };

public:
    /// Memory that one thread reuses from word to word.
    struct Workspace {
        std::vector<Symbol> symbols;
        std::vector<std::uint64_t> queue;  // A heap of (rank, position), least first.
    };

    /// `control` lists, in order, the ids that no word may be merged into. `vocabulary` must outlive the model.
    Bpe(const JsonField& spec, const Vocabulary& vocabulary, std::vector<Token> control, MergeTable table)
        : vocabulary_(&vocabulary),
          control_(std::move(control)),
          merges_(table.halves.size() / 2 + spec["merges"].json().size()),
          fuse_unknown_(spec["fuse_unk"].flag(false)),
          ignore_merges_(spec["ignore_merges"].flag(false)) {
        allow_only(spec, {"vocab", "merges", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges", "dropout",
                          "continuing_subword_prefix", "end_of_word_suffix"});
        spec.expect(!spec["dropout"] || spec["dropout"].json() == 0, "the field dropout is not supported");
        for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
            spec.expect(!spec[affix] || spec[affix].text().empty(), "the field ", affix, " is not supported");
        }
        if (const JsonField unknown = spec["unk_token"]) unknown_ = vocabulary.id_of(unknown.text(), unknown);
        if (spec["byte_fallback"].flag(false)) {
            for (unsigned byte = 0; byte < 256; ++byte) {
                byte_ids_[byte] = vocabulary.find(to_byte_token(static_cast<unsigned char>(byte)));
            }
        }
        for (char32_t code = 0; code < common_ids_.size(); ++code) {
            std::string character;
            utf8::append(character, code);
            common_ids_[code] = vocabulary.find(character);
        }
        read_merges(spec["merges"], std::move(table));
    }

    /// Appends the tokens of one word, in O(n log n) of its length.
    void encode(std::string_view word, std::vector<Token>& ids, Workspace& workspace) const {
        if (ignore_merges_) {
            if (const auto id = vocabulary_->find(word); id && !is_control(*id)) return ids.push_back(*id);
        }
        require(word.size() < nowhere, "a word of ", word.size(), " bytes is too long to tokenize");
        spell(word, workspace.symbols);
        merge(workspace);
        for (const Symbol& symbol : workspace.symbols) {
            if (symbol.id != absorbed) ids.push_back(symbol.id);
        }
    }

private:
    /// Never zero, which FlatMap keeps for free slots.
    static std::uint64_t pair_key(Token left, Token right) {
        return (static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right)) + 1;
    }

    bool is_control(Token id) const { return std::binary_search(control_.begin(), control_.end(), id); }

    void read_merges(const JsonField& spec, MergeTable table) {
        spec.expect(spec.json().is_array(), "expected a list");
        for (const auto& entry : spec.json()) table.add(entry, spec);
        const auto id_of = [&](std::string_view text) { return vocabulary_->id_of(text, spec); };
        const TextList& halves = table.halves;
        std::uint32_t rank = 0;
        for (std::size_t left = 0; left < halves.size(); left += 2) {
            const Token result = id_of(halves.joined(left, 2));
            if (is_control(result)) continue;
            merges_.assign(pair_key(id_of(halves[left]), id_of(halves[left + 1])), {rank++, result});
        }
    }

    /// One symbol for each character. One outside the vocabulary becomes its bytes, the unknown token or nothing.
    void spell(std::string_view word, std::vector<Symbol>& symbols) const {
        symbols.clear();
        const auto push = [&](Token id) {
            const auto index = static_cast<std::uint32_t>(symbols.size());
            symbols.push_back({id, index == 0 ? nowhere : index - 1, index + 1});
        };
        const auto byte_id = [&](char byte) { return byte_ids_[static_cast<unsigned char>(byte)]; };
        // As in `tokenizers`, an unknown token waits for the next known character, even past byte tokens.
        bool unknown_waits = false;
        const auto flush = [&] {
            if (std::exchange(unknown_waits, false) && unknown_) push(*unknown_);
        };
        for (std::size_t position = 0; position < word.size();) {
            const auto [code, size] = utf8::at(word, position);
            const std::string_view character = word.substr(position, size);
            if (const auto id = code < common_ids_.size() ? common_ids_[code] : vocabulary_->find(character)) {
                flush();
                push(*id);
            } else if (std::all_of(character.begin(), character.end(), byte_id)) {
                for (const char byte : character) push(*byte_id(byte));
            } else {
                if (!fuse_unknown_) flush();
                unknown_waits = true;
            }
            position += size;
        }
        flush();
        if (!symbols.empty()) symbols.back().next = nowhere;
    }

    void merge(Workspace& workspace) const {
        std::vector<Symbol>& symbols = workspace.symbols;
        std::vector<std::uint64_t>& queue = workspace.queue;
        const auto merge_at = [&](std::uint32_t position) -> const Merge* {
            if (position == nowhere || symbols[position].id == absorbed) return nullptr;
            const std::uint32_t next = symbols[position].next;
            return next == nowhere ? nullptr : merges_.find(pair_key(symbols[position].id, symbols[next].id));
        };
        const auto offer = [&](std::uint32_t position) {
            if (const Merge* found = merge_at(position)) {
                queue.push_back(std::uint64_t{found->rank} << 32 | position);
                std::push_heap(queue.begin(), queue.end(), std::greater{});
            }
        };
        for (std::uint32_t position = 0; position < symbols.size(); ++position) offer(position);
        while (!queue.empty()) {
            std::pop_heap(queue.begin(), queue.end(), std::greater{});
            const std::uint64_t best = queue.back();
            queue.pop_back();
            const auto position = static_cast<std::uint32_t>(best);
            const Merge* found = merge_at(position);
            if (found == nullptr || found->rank != best >> 32) continue;  // An earlier merge took one of the pair.

            Symbol& left = symbols[position];
            Symbol& right = symbols[left.next];
            left = {found->result, left.previous, right.next};
            right.id = absorbed;
            if (left.next != nowhere) symbols[left.next].previous = position;
            offer(left.previous);
            offer(position);
        }
    }

    const Vocabulary* vocabulary_;
    std::vector<Token> control_;
    FlatMap<std::uint64_t, Merge> merges_;
    std::array<std::optional<Token>, 512> common_ids_{};  // By code point; covers the byte-level alphabet.
    std::array<std::optional<Token>, 256> byte_ids_{};
    std::optional<Token> unknown_;
    bool fuse_unknown_;
    bool ignore_merges_;
};

}  // namespace graft::tokenization
