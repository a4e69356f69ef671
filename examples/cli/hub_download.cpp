#include "hub_download.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include <graft/io/files.hpp>

#include "strings.hpp"

namespace graft::cli {
namespace {

/// One line for a file. On a terminal it also counts up.
class DownloadProgress {
public:
    DownloadProgress(std::ostream& out, std::string_view file, Index size)
        : out_(out),
          label_(size < 1'000'000 ? fmt::format("downloading {} ({:.1f} kB)", file, size / 1e3)
                                  : fmt::format("downloading {} ({:.1f} MB)", file, size / 1e6)),
          size_(std::max<Index>(size, 1)),
          live_(&out == &std::cerr && ::isatty(STDERR_FILENO) != 0) {
        out_ << label_ << std::flush;
    }
    DownloadProgress(const DownloadProgress&) = delete;
    DownloadProgress& operator=(const DownloadProgress&) = delete;
    ~DownloadProgress() { out_ << '\n'; }

    void show(Index done) {
        const Index percent = done * 100 / size_;
        if (live_ && std::exchange(shown_, percent) != percent) {
            out_ << fmt::format("\r{} {:3}%", label_, percent) << std::flush;
        }
    }

private:
    std::ostream& out_;
    std::string label_;
    Index size_;
    bool live_;
    Index shown_ = -1;
};

/// The name inside an entity tag such as W/"name".
std::string bare_etag(std::string etag) {
    if (etag.starts_with("W/")) etag.erase(0, 2);
    std::erase(etag, '"');
    return etag;
}

}  // namespace

HubDownload::HubDownload(const HubSettings& settings, const std::string& id)
    : id_(id),
      endpoint_(settings.endpoint),
      progress_(*settings.progress),
      cache_(settings.cache, id),
      http_(settings) {}

std::string HubDownload::latest_commit() {
    const auto config = describe("main", "config.json");
    if (!config) fail_as_unknown();
    return config->commit;
}

bool HubDownload::fetch(const std::string& commit, std::string_view file) {
    if (cache_.holds(commit, file)) return true;

    const auto remote = describe(commit, file);
    if (!remote) {
        cache_.mark_absent(commit, file);
        return false;
    }
    const File lock = cache_.lock(remote->etag);
    if (!path_exists(cache_.blob(remote->etag))) download(*remote, file);
    cache_.link(commit, file, remote->etag);
    return true;
}

std::optional<HubDownload::Remote> HubDownload::describe(std::string_view revision, std::string_view file) {
    const std::string url = message(endpoint_, "/", id_, "/resolve/", revision, "/", file);
    const HttpResponse response = http_.head(url);
    if (response.status == 404) return std::nullopt;
    check_status(response, file);

    // The plain headers of a redirect describe the redirect; the "linked" ones describe the file.
    const auto about_file = [&](const std::string& linked, const std::string& plain) {
        return response.header(response.headers.contains(linked) ? linked : plain);
    };
    const std::string commit = response.header("x-repo-commit");
    const std::string etag = bare_etag(about_file("x-linked-etag", "etag"));
    const auto size = parse_count(about_file("x-linked-size", "content-length"));
    if (!is_plain_name(commit) || !is_plain_name(etag) || !size) {
        fail_system(endpoint_, " does not answer as a Hugging Face hub: it gives no usable commit, etag and size for ",
                    file, " of ", id_);
    }
    return Remote{url, commit, etag, *size};
}

void HubDownload::download(const Remote& remote, std::string_view file) {
    const auto blob = cache_.blob(remote.etag);
    create_folder(blob.parent_path());
    // This outlives a failure, so that the next run resumes. Its name fixes its contents, and each byte is written at
    // its own offset, so even a writer that a network file system lets past the lock does no harm.
    const File partial{message(blob, ".incomplete"), O_WRONLY | O_CREAT};
    if (partial.size() < remote.size) {
        DownloadProgress progress{progress_, file, remote.size};
        const auto store = [&](Index offset, std::string_view bytes) {
            const Index end = offset + std::ssize(bytes);
            if (end > remote.size) discard(partial, file);
            partial.write(offset, std::as_bytes(std::span{bytes}));
            progress.show(end);
        };
        check_status(http_.get(remote.url, partial.size(), store), file);
    }
    if (partial.size() != remote.size) discard(partial, file);
    partial.publish(blob);
}

void HubDownload::discard(const File& partial, std::string_view file) const {
    ::unlink(partial.path().c_str());
    fail_system(file, " of ", id_, " did not arrive with the size that ", endpoint_, " announced");
}

void HubDownload::check_status(const HttpResponse& response, std::string_view file) const {
    if (response.status < 400) return;
    require(response.header("x-error-code") != "GatedRepo", id_, " is gated: ask for access at ", endpoint_, "/", id_,
            " and set HF_TOKEN to a token of that account");
    // The hub answers alike for a model that is private and one that does not exist.
    if (response.status == 401 || response.status == 403) fail_as_unknown();
    fail_system(endpoint_, " answered HTTP ", response.status, " for ", file, " of ", id_);
}

void HubDownload::fail_as_unknown() const {
    fail(id_, " is neither a folder nor a model with a config.json at ", endpoint_,
         "; check its spelling, or set a valid HF_TOKEN if it is private");
}

}  // namespace graft::cli
