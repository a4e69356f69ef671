#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <curl/curl.h>

#include <graft/core/config.hpp>

#include "hub_settings.hpp"

namespace graft::cli {

struct HttpResponse {
    long status = 0;
    /// By lower-case name.
    std::map<std::string, std::string> headers;
    /// The absolute address that a redirect leads to, or empty.
    std::string redirect;

    /// Empty if there is no such header.
    std::string header(const std::string& name) const;
};

/// HTTP as the hub needs it: redirects are followed, and the token goes to the hub's own scheme, host and port alone.
class HubHttp {
public:
    /// Takes a piece of a file, and that piece's offset.
    using Sink = std::function<void(Index, std::string_view)>;

    explicit HubHttp(const HubSettings& settings);

    /// Stops at the hub's redirect to its storage, which is the response that describes a large file.
    HttpResponse head(const std::string& url);

    /// Asks for the bytes from `first_byte` on. A server may send them all regardless.
    HttpResponse get(const std::string& url, Index first_byte, const Sink& sink);

private:
    HttpResponse follow(std::string url, Index first_byte, const Sink* sink);
    HttpResponse request(const std::string& url, Index first_byte, const Sink* sink);

    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_;
    std::string origin_;
    std::string token_;
};

}  // namespace graft::cli
