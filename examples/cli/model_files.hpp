#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/text/format.hpp>

#include "hub.hpp"
#include "settings.hpp"

namespace graft::cli {

/// The files of --model, each fetched and read only when first needed: rows of token ids need no tokenizer, and bad
/// data is refused before any weights are downloaded.
class ModelFiles {
public:
    explicit ModelFiles(const Settings& settings);

    /// It may lack the weights, until fetch_weights().
    const std::filesystem::path& folder() const { return folder_; }
    bool has_weights() const;
    void fetch_weights();
    void fetch_tokenizer();
    /// From the weights' headers where there are any, and else from config.json.
    StoredTraits stored_traits() const;

    Index vocabulary() const { return vocabulary_; }
    /// `seq`, or less where the model has a table of positions.
    Index longest_example(Index seq) const { return positions_ > 0 ? std::min(seq, positions_) : seq; }

    bool classifies() const { return classifies_; }
    enum class ClassesFrom { config, data };
    /// Settles a classifier's classes: those of --adapter if there is one, and else those of `source`.
    void choose_classes(const Settings& settings, ClassesFrom source = ClassesFrom::config);
    /// Nothing for a language model.
    const std::optional<Classes>& classes() const { return classes_; }
    /// Refuses a classifier whose head would be random.
    void require_trained_head(const Settings& settings) const;

    const TextFormat& text();
    /// Every token that ends a generated text.
    std::vector<Token> stop_tokens();

private:
    bool has_head_for(const Classes& classes) const;

    std::string name_;
    TextFormat::Options text_options_;
    Needs needs_;
    std::filesystem::path folder_;
    bool classifies_ = false;
    Index vocabulary_ = 0;
    Index positions_ = 0;
    std::optional<Classes> classes_;
    std::optional<TextFormat> text_;
};

}  // namespace graft::cli
