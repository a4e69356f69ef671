#include "records.hpp"

#include "lines.hpp"
#include "strings.hpp"

namespace graft::cli {
namespace {

/// A "text" for each line that is not blank, or for each run of such lines.
class TextRecords final : public RecordSource {
public:
    TextRecords(const std::filesystem::path& path, bool paragraphs) : lines_(path), paragraphs_(paragraphs) {}

    std::optional<Record> next(LeftOut&) override {
        std::string text;
        Index first = 0;
        while (const auto line = lines_.next()) {
            const std::string_view words = line->substr(0, line->find_last_not_of(" \t") + 1);
            if (words.empty() && text.empty()) continue;
            if (words.empty()) break;
            if (text.empty()) first = lines_.number();
            text += message(text.empty() ? "" : "\n", words);
            require_within_limit(text, lines_.path(), first);
            if (!paragraphs_) break;
        }
        if (text.empty()) return std::nullopt;
        return Record{first, where_in(lines_.path(), first), {{"text", std::move(text)}}};
    }

private:
    LineReader lines_;
    bool paragraphs_;
};

/// Spreadsheets save tables as .txt, and scripts JSON. Their markup would be learnt as text.
void require_plain_text(const std::filesystem::path& path) {
    LeftOut none;
    const auto first = TextRecords{path, false}.next(none);
    if (!first) return;
    const std::string line = trim(first->columns["text"].get<std::string>());
    const bool is_json = line == "[" || line == "{" || line.starts_with("{\"") || line.starts_with("[{");
    require(!is_json && line.find('\t') == std::string::npos, first->where, ": this looks like ",
            is_json ? "JSON" : "a table", ", not plain text; pass --data-format ", is_json ? "json" : "tsv",
            ", or --data-format lines if it is text");
}

DataFormat format_by_extension(const std::filesystem::path& path, const DataOptions& options) {
    const std::string extension = lower_case(path.extension());
    if (extension == ".csv") return DataFormat::csv;
    if (extension == ".tsv" || extension == ".tab") return DataFormat::tsv;
    if (extension != ".txt") return DataFormat::json;
    if (!options.columns.empty()) return DataFormat::tsv;
    require_plain_text(path);
    return DataFormat::lines;
}

}  // namespace

std::unique_ptr<RecordSource> open_records(const std::filesystem::path& path, const DataOptions& options,
                                           const std::vector<Names>& wanted) {
    refuse_binary_formats(path);
    const DataFormat format = options.format ? *options.format : format_by_extension(path, options);
    if (format == DataFormat::json) return open_json_records(path);
    if (format == DataFormat::csv) return open_table_records(path, ',', options, wanted);
    if (format == DataFormat::tsv) return open_table_records(path, '\t', options, wanted);
    return std::make_unique<TextRecords>(path, format == DataFormat::paragraphs);
}

}  // namespace graft::cli
