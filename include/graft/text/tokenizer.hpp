// Text to token ids and back, as a tokenizer.json describes it.
#pragma once

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <graft/core/tokens.hpp>
#include <graft/io/files.hpp>
#include <graft/text/tokenizer/pipeline.hpp>
#include <graft/text/utf8.hpp>

namespace graft {

namespace tokenization {
class TokenizerFiles;
}  // namespace tokenization

/// Gives the ids of Hugging Face's `tokenizers`, or refuses the file. Copies are cheap, and threads may share one.
class Tokenizer {
public:
    struct Options {
        bool surround = true;  ///< Add the tokens that the file puts around a text, such as the start token.
        bool literal = false;  ///< Encode the spelling of a control token as ordinary text.
    };

    /// Token ids, and the index among them of each position that was asked for.
    struct Located {
        std::vector<Token> ids;
        std::vector<std::size_t> indices;
    };

    explicit Tokenizer(const std::filesystem::path& file) {
        tokenization::Tables tables;
        const nlohmann::json rest = tables.read(file);
        *this = {rest, file.string(), std::move(tables)};
    }

    /// From the contents of a tokenizer.json. `name` stands for it in messages.
    Tokenizer(const nlohmann::json& contents, const std::string& name) : Tokenizer(contents, name, {}) {}

    std::vector<Token> encode(std::string_view text) const { return encode(text, Options{}); }

    std::vector<Token> encode(std::string_view text, Options options) const {
        const ByteRange whole{0, text.size()};
        std::vector<Token> ids = locate(text, {&whole, options.literal ? 1U : 0U}, {}).ids;
        if (options.surround) {
            ids.insert(ids.begin(), prefix().begin(), prefix().end());
            ids.insert(ids.end(), suffix().begin(), suffix().end());
        }
        return ids;
    }

    /// Encodes text as it is, except that no control token overlaps a `literal` range. A position's index counts the
    /// tokens that the text before it has settled. Ranges and positions are in order, and between characters.
    Located locate(std::string_view text, std::span<const ByteRange> literal,
                   std::span<const std::size_t> positions) const {
        utf8::require_valid(text, "the text");
        Located result;
        std::size_t reread = 0;
        tokenization::Model::Workspace workspace;
        const auto is_literal = [&](ByteRange range) { return tokenization::overlaps(literal, range); };
        const auto encode_part = [&](ByteRange range, const tokenization::AddedToken* token) {
            const std::size_t start = result.ids.size();
            if (token != nullptr) {
                result.ids.push_back(token->id);
            } else {
                pipeline_->encode(text, range, literal, result.ids, workspace);
            }
            // Encoding up to a position again spares every stage from tracking offsets.
            for (auto each = positions.begin(); token == nullptr && each != positions.end() && *each < range.end;
                 ++each)
                tokenization::require_rereading(text.size(), reread += *each - range.begin);
            for (; !positions.empty() && positions.front() < range.end; positions = positions.subspan(1)) {
                std::vector<Token> head;
                if (token == nullptr)
                    pipeline_->encode(text, {range.begin, positions.front()}, literal, head, workspace);
                const std::span whole = std::span{result.ids}.subspan(start);
                const auto settled = std::mismatch(head.begin(), head.end(), whole.begin(), whole.end()).first;
                result.indices.push_back(start + static_cast<std::size_t>(settled - head.begin()));
            }
        };
        pipeline_->added.in_raw_text().partition(text, is_literal, encode_part);
        result.indices.insert(result.indices.end(), positions.size(), result.ids.size());
        return result;
    }

    /// Control tokens are written out.
    std::string decode(std::span<const Token> ids) const;

    /// One more than the largest id.
    Index size() const { return pipeline_->added.id_count(); }

    std::optional<Token> find(std::string_view spelling) const {
        const auto added = pipeline_->added.find(spelling);
        return added ? added : pipeline_->vocabulary.find(spelling);
    }

    /// A token as the file spells it, such as "Ġthe".
    std::string_view spelling(Token id) const {
        require(id >= 0 && id < size(), "no token has the id ", id, "; the tokenizer has ", size());
        const auto* added = pipeline_->added.find(id);
        return added != nullptr ? std::string_view{added->content} : pipeline_->vocabulary.spelling(id);
    }

    /// Whether the file marks the token as special.
    bool is_control(Token id) const {
        const auto* added = pipeline_->added.find(id);
        return added != nullptr && added->control;
    }

    /// What Options::surround puts before and after a text.
    const std::vector<Token>& prefix() const { return pipeline_->post_processor.prefix; }
    const std::vector<Token>& suffix() const { return pipeline_->post_processor.suffix; }

private:
    friend class TextStream;
    friend class tokenization::TokenizerFiles;

    Tokenizer(const nlohmann::json& contents, const std::string& name, tokenization::Tables&& tables)
        : pipeline_(std::make_shared<tokenization::Pipeline>(JsonField{contents, name}, std::move(tables))) {}

    std::shared_ptr<const tokenization::Pipeline> pipeline_;
};

/// Decodes tokens as they are generated, and gives out whole UTF-8 characters only.
class TextStream {
public:
    explicit TextStream(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

    /// The text that this token completes, which may be none. Invalid bytes become U+FFFD.
    std::string push(Token id) {
        // Embedding tables are often padded past the vocabulary, so a model can produce an id that has no text.
        if (id >= tokenizer_.size()) return {};
        unfinished_ += tokenizer_.pipeline_->detokenizer(tokenizer_.spelling(id), progress_);
        return utf8::take_whole_characters(unfinished_);
    }

    /// U+FFFD if the tokens stopped in the middle of a character. The stream then starts afresh.
    std::string finish() {
        progress_ = {};
        return std::exchange(unfinished_, {}).empty() ? std::string{} : std::string{utf8::replacement_character};
    }

private:
    Tokenizer tokenizer_;
    tokenization::Detokenizer::Progress progress_;
    std::string unfinished_;
};

inline std::string Tokenizer::decode(std::span<const Token> ids) const {
    TextStream stream{*this};
    std::string text;
    for (const Token id : ids) text += stream.push(id);
    return text += stream.finish();
}

}  // namespace graft
