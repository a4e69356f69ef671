// The stages of a tokenizer, put together.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/text/tokenizer/added_tokens.hpp>
#include <graft/text/tokenizer/component.hpp>
#include <graft/text/tokenizer/detokenizer.hpp>
#include <graft/text/tokenizer/model.hpp>
#include <graft/text/tokenizer/normalizer.hpp>
#include <graft/text/tokenizer/post_processor.hpp>
#include <graft/text/tokenizer/pre_tokenizer.hpp>
#include <graft/text/tokenizer/tables.hpp>
#include <graft/text/tokenizer/vocabulary.hpp>

namespace graft::tokenization {

/// Whether `range` shares a byte with one of `ranges`, which are in order.
inline bool overlaps(std::span<const ByteRange> ranges, ByteRange range) {
    auto next = std::partition_point(ranges.begin(), ranges.end(), [&](ByteRange r) { return r.end <= range.begin; });
    next = std::find_if(next, ranges.end(), [](ByteRange r) { return r.size() > 0; });
    return next != ranges.end() && next->begin < range.end;
}

struct Pipeline {
    Vocabulary vocabulary;
    Normalizer normalizer;
    AddedTokens added;
    PreTokenizer pre_tokenizer;
    Model model;
    PostProcessor post_processor;
    Detokenizer detokenizer;

    Pipeline(const JsonField& spec, Tables tables)
        : vocabulary(checked(spec)["model"]["vocab"], std::move(tables.tokens)),
          normalizer(spec["normalizer"]),
          added(spec["added_tokens"], vocabulary, normalizer),
          pre_tokenizer(spec["pre_tokenizer"]),
          model(spec["model"], vocabulary, added.control_ids(), std::move(tables.merges)),
          post_processor(spec["post_processor"], added.id_count()),
          detokenizer(spec["decoder"]) {}

    /// Appends the ids of a stretch of `text` that lies between the added tokens of the raw text.
    void encode(std::string_view text, ByteRange stretch, std::span<const ByteRange> literal, std::vector<Token>& ids,
                Model::Workspace& workspace) const {
        const std::string_view raw = stretch.of(text);
        const std::string normal = normalizer(raw);
        const auto within = [&](std::size_t position) {
            return std::clamp(position, stretch.begin, stretch.end) - stretch.begin;
        };
        const auto first =
            std::partition_point(literal.begin(), literal.end(), [&](ByteRange r) { return r.end <= stretch.begin; });
        std::span<const ByteRange> unmoved{
            first, std::partition_point(first, literal.end(), [&](ByteRange r) { return r.begin < stretch.end; })};
        // Few tokenizers look for control tokens after normalizing, so the ranges are moved only once one is found.
        std::vector<ByteRange> moved_literal;
        const auto is_literal = [&](ByteRange range) {
            require_rereading(raw.size(), unmoved.size() * raw.size());
            for (const ByteRange r : std::exchange(unmoved, {})) {
                moved_literal.push_back({normalizer.moved(raw, within(r.begin)), normalizer.moved(raw, within(r.end))});
            }
            return overlaps(moved_literal, range);
        };
        added.in_normalized_text().partition(normal, is_literal, [&](ByteRange range, const AddedToken* token) {
            if (token != nullptr) return ids.push_back(token->id);
            pre_tokenizer(range.of(normal), stretch.begin == 0 && range.begin == 0,
                          [&](std::string_view word) { model.encode(word, ids, workspace); });
        });
    }

private:
    static const JsonField& checked(const JsonField& spec) {
        allow_only(spec,
                   {"version", "added_tokens", "normalizer", "pre_tokenizer", "model", "post_processor", "decoder"});
        Model::checked_type(spec["model"]);  // before the vocabulary, which other models write otherwise
        return spec;
    }
};

}  // namespace graft::tokenization
