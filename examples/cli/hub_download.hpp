#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <string_view>

#include "hub_cache.hpp"
#include "hub_http.hpp"
#include "hub_settings.hpp"

namespace graft::cli {

/// Brings files of one model from the hub into the cache.
class HubDownload {
public:
    HubDownload(const HubSettings& settings, const std::string& id);

    /// The commit that the model's main branch is at now.
    std::string latest_commit();

    /// Makes sure that the cache holds a file, or else a mark that the commit has none. Returns whether it has.
    bool fetch(const std::string& commit, std::string_view file);

private:
    struct Remote {
        std::string url;
        std::string commit;
        std::string etag;
        Index size;
    };

    std::optional<Remote> describe(std::string_view revision, std::string_view file);
    void download(const Remote& remote, std::string_view file);
    void check_status(const HttpResponse& response, std::string_view file) const;
    [[noreturn]] void discard(const File& partial, std::string_view file) const;
    [[noreturn]] void fail_as_unknown() const;

    std::string id_;
    std::string endpoint_;
    std::ostream& progress_;
    HubCache cache_;
    HubHttp http_;
};

}  // namespace graft::cli
