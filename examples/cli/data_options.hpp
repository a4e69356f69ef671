// What the flags say about a data file.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace graft::cli {

enum class DataFormat { json, csv, tsv, lines, paragraphs };

/// Whether a table's double quotes enclose cells, as in CSV, or are part of the text.
enum class Quotes { csv, text };

struct DataOptions {
    /// By default, what the file's extension says.
    std::optional<DataFormat> format{};
    std::optional<Quotes> quotes{};
    /// The names for a table that has no header.
    std::vector<std::string> columns{};

    /// Each is a column's name or a format string, and empty if it was not given.
    std::string text{}, prompt{}, completion{}, system{}, label{};
};

}  // namespace graft::cli
