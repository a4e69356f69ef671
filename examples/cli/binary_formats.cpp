#include "lines.hpp"
#include "records.hpp"
#include "strings.hpp"

namespace graft::cli {
namespace {

std::string shell_word(const std::filesystem::path& path) {
    std::string word = path.string().starts_with('-') ? "'./" : "'";
    for (const char c : path.string()) word += c == '\'' ? "'\\''" : std::string(1, c);
    return word + '\'';
}

}  // namespace

void refuse_binary_formats(const std::filesystem::path& path) {
    using namespace std::string_view_literals;
    const std::string start{BlockReader{path}.peek().substr(0, 16)};
    const std::string extension = lower_case(path.extension());

    const auto refuse_if = [&](bool found, std::string_view kind, std::string_view command, const std::string& output) {
        require(!found, path, " is ", kind, ", which graft does not read; convert it with:\n", command, ' ',
                shell_word(path), output.empty() ? "" : " > " + shell_word(output));
    };
    const auto refuse_arrow_if = [&](bool found, std::string_view kind, std::string_view batches) {
        refuse_if(found, kind,
                  message("python -c \"import json, sys, pyarrow.parquet, pyarrow as pa; [print(json.dumps(row, "
                          "default=str)) for batch in ",
                          batches, " for row in batch.to_pylist()]\""),
                  message(path, ".jsonl"));
    };
    const auto refuse_packed_if = [&](bool found, std::string_view program, std::string_view suffix) {
        const auto name = extension == suffix ? path.stem() : path.filename();
        refuse_if(found, message("compressed with ", program), message(program, " -dc"),
                  path.parent_path() / message("plain-", name));
    };

    refuse_arrow_if(start.starts_with("PAR1\x15"), "Parquet", "pa.parquet.ParquetFile(sys.argv[1]).iter_batches()");
    refuse_arrow_if(start.starts_with("ARROW1\0"sv), "Arrow", "pa.ipc.open_file(sys.argv[1]).read_all().to_batches()");
    refuse_arrow_if(start.starts_with("\xff\xff\xff\xff"), "an Arrow stream", "pa.ipc.open_stream(sys.argv[1])");
    refuse_packed_if(start.starts_with("\x1f\x8b"), "gzip", ".gz");
    refuse_packed_if(start.starts_with("\x28\xb5\x2f\xfd"), "zstd", ".zst");
    refuse_packed_if(start.starts_with("\3757zXZ"), "xz", ".xz");
    refuse_packed_if(start.starts_with("BZh") && start.find("1AY&SY") == 4, "bzip2", ".bz2");

    // Excel's and OpenDocument's files are ZIP archives too.
    const bool is_zip = start.starts_with("PK\3\4");
    refuse_if(is_zip && extension == ".zip", "a ZIP archive", "unzip", "");
    refuse_if(is_zip || start.starts_with("\xd0\xcf\x11\xe0"), "a spreadsheet",
              "python -c \"import sys, pandas; pandas.read_excel(sys.argv[1], header=None, dtype=str, "
              "na_filter=False).to_csv(sys.stdout.buffer, header=False, index=False)\"",
              message(path, ".csv"));
}

}  // namespace graft::cli
