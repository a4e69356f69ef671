// The third stage of a tokenizer: from a word to its tokens.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <graft/text/tokenizer/bpe.hpp>
#include <graft/text/tokenizer/word_piece.hpp>

namespace graft::tokenization {

class Model {
public:
    using Workspace = Bpe::Workspace;

    Model(const JsonField& spec, const Vocabulary& vocabulary, const std::vector<Token>& control, MergeTable merges)
        : model_(checked_type(spec) == "BPE" ? Any{Bpe{spec, vocabulary, control, std::move(merges)}}
                                             : Any{WordPiece{spec, vocabulary, control}}) {}

    /// The oldest files do not name their model, which its fields then give away.
    static std::string checked_type(const JsonField& spec) {
        std::string type = spec["type"].text(spec["max_input_chars_per_word"] ? "WordPiece" : "BPE");
        if (type != "BPE" && type != "WordPiece") refuse_type(spec);
        return type;
    }

    void encode(std::string_view word, std::vector<Token>& ids, Workspace& workspace) const {
        if (const auto* bpe = std::get_if<Bpe>(&model_)) return bpe->encode(word, ids, workspace);
        std::get<WordPiece>(model_).encode(word, ids);
    }

private:
    using Any = std::variant<Bpe, WordPiece>;

    Any model_;
};

}  // namespace graft::tokenization
