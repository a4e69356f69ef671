// One model's part of the Hugging Face cache, laid out as huggingface_hub does it:
//
//   models--OWNER--NAME/refs/main               the commit last fetched
//                       blobs/ETAG              the contents of a file
//                       snapshots/COMMIT/FILE   a link to its blob
//                       .no_exist/COMMIT/FILE   a mark that the commit has no such file
//   .locks/models--OWNER--NAME/ETAG.lock        held while the blob is downloaded
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <graft/io/file.hpp>

namespace graft::cli {

/// Whether `name` is safe as one part of a path and of an address. All names from the hub must pass this.
bool is_plain_name(std::string_view name);

class HubCache {
public:
    HubCache(const std::filesystem::path& cache, std::string id);

    std::optional<std::string> main_commit() const;
    void set_main_commit(const std::string& commit) const;

    std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
    std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

    bool holds(const std::string& commit, std::string_view file) const;
    void link(const std::string& commit, std::string_view file, const std::string& etag) const;

    bool is_marked_absent(const std::string& commit, std::string_view file) const;
    void mark_absent(const std::string& commit, std::string_view file) const;

    /// Waits for other processes to finish with a blob, and keeps them out for as long as the result lives.
    [[nodiscard]] File lock(const std::string& etag) const;

private:
    std::filesystem::path absent_marks(const std::string& commit) const { return folder_ / ".no_exist" / commit; }

    std::filesystem::path folder_;
    std::filesystem::path locks_;
};

}  // namespace graft::cli
