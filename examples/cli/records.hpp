// The records of a data file of any format, each as a JSON object of its columns.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <graft/core/config.hpp>

#include "data_options.hpp"

namespace graft::cli {

struct Record {
    /// Where it begins: from 1, counting blank lines, as an editor shows it.
    Index line;
    /// To begin an error with.
    std::string where;
    nlohmann::json columns;
    /// A table has no other way than an empty cell to say that a value is missing.
    bool from_table = false;
};

/// Counts the rows that share a trait, and remembers where the first was.
struct Tally {
    Index count = 0;
    Index first_line = 0;

    void add(Index line) {
        if (count++ == 0) first_line = line;
    }
};

/// Rows that give no example, by a reason such as "above the header".
using LeftOut = std::map<std::string, Tally>;

class RecordSource {
public:
    virtual ~RecordSource() = default;

    /// Nothing at the end of the file.
    virtual std::optional<Record> next(LeftOut& left_out) = 0;
};

using Names = std::vector<std::string>;

/// A table's header is the first row that has all the names of one of `wanted`.
std::unique_ptr<RecordSource> open_records(const std::filesystem::path& path, const DataOptions& options,
                                           const std::vector<Names>& wanted);

/// JSON Lines, or one array of objects.
std::unique_ptr<RecordSource> open_json_records(const std::filesystem::path& path);

std::unique_ptr<RecordSource> open_table_records(const std::filesystem::path& path, char usual_delimiter,
                                                 const DataOptions& options, const std::vector<Names>& wanted);

/// Refuses Parquet, Arrow, spreadsheets and compressed files by their first bytes, with a command that converts them.
void refuse_binary_formats(const std::filesystem::path& path);

}  // namespace graft::cli
