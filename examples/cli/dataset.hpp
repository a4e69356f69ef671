// From the rows of a file to the examples that a model sees.
#pragma once

#include <filesystem>
#include <vector>

#include "console.hpp"
#include "model_files.hpp"

namespace graft::cli {

struct Dataset {
    std::vector<Example> examples;
    /// The line of the file that each example came from.
    std::vector<Index> lines;
    /// Whether every row is a "text", which no chat template touches.
    bool plain_text = true;
};

/// An example for every row, cut to `seq` tokens. Reports those that were cut, and those that have no target.
Dataset read_dataset(const std::filesystem::path& path, ModelFiles& model, Index seq, Console& console);

/// The same without the examples that have no target. At least one is left.
Dataset read_usable_dataset(const std::filesystem::path& path, ModelFiles& model, Index seq, Console& console);

/// Moves the share --holdout of `data` into the result: a random part, or with --no-shuffle the last.
Dataset hold_out(Dataset& data, const Settings& settings);

Index count_tokens(std::span<const Example> examples);

}  // namespace graft::cli
