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

    Index vocabulary() const { return vocabulary_; }
    const TextFormat& text();
    /// Every token that ends a generated text.
    std::vector<Token> stop_tokens();

private:
    std::string name_;
    TextFormat::Options text_options_;
    Needs needs_;
    std::filesystem::path folder_;
    Index vocabulary_;
    std::optional<TextFormat> text_;
};

}  // namespace graft::cli
