#include "hub_http.hpp"

#include <exception>
#include <utility>

#include <graft/core/error.hpp>

#include "strings.hpp"

namespace graft::cli {
namespace {

constexpr int max_redirects = 10;
constexpr long connect_seconds = 15;

/// The scheme, host and port of an address.
std::string origin_of(const std::string& url) { return url.substr(0, url.find('/', url.find("://") + 3)); }

/// One request's state, which libcurl's callbacks fill in.
struct Transfer {
    CURL* curl;
    const HubHttp::Sink* sink;
    Index first_byte;
    Index received = 0;
    HttpResponse response{};
    /// An exception must not pass through libcurl, so it waits here.
    std::exception_ptr error{};

    static std::size_t on_header(char* data, std::size_t, std::size_t size, void* self) {
        auto& headers = static_cast<Transfer*>(self)->response.headers;
        const std::string_view line{data, size};
        if (line.starts_with("HTTP/")) {
            headers.clear();  // Those so far were a proxy's.
        } else if (const auto colon = line.find(':'); colon != std::string_view::npos) {
            headers[lower_case(trim(line.substr(0, colon)))] = trim(line.substr(colon + 1));
        }
        return size;
    }

    static std::size_t on_body(char* data, std::size_t, std::size_t size, void* self) {
        auto& transfer = *static_cast<Transfer*>(self);
        long status = 0;
        curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
        if (status != 200 && status != 206) return size;
        try {
            (*transfer.sink)((status == 206 ? transfer.first_byte : 0) + transfer.received, {data, size});
            transfer.received += static_cast<Index>(size);
            return size;
        } catch (...) {
            transfer.error = std::current_exception();
            return 0;
        }
    }
};

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
}

HubHttp::HubHttp(const HubSettings& settings)
    : curl_(curl_easy_init(), curl_easy_cleanup), origin_(origin_of(settings.endpoint)), token_(settings.token) {
    CURL* curl = curl_.get();
    if (curl == nullptr) fail_system("cannot start libcurl");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "graft/" GRAFT_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, connect_seconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings.stall_seconds);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Transfer::on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::on_body);
}

HttpResponse HubHttp::head(const std::string& url) { return follow(url, 0, nullptr); }

HttpResponse HubHttp::get(const std::string& url, Index first_byte, const Sink& sink) {
    return follow(url, first_byte, &sink);
}

HttpResponse HubHttp::follow(std::string url, Index first_byte, const Sink* sink) {
    for (int redirects = 0; redirects <= max_redirects; ++redirects) {
        HttpResponse response = request(url, first_byte, sink);
        if (response.redirect.empty() || (sink == nullptr && response.headers.contains("x-linked-size"))) {
            return response;
        }
        url = std::move(response.redirect);
        if (!url.starts_with("https://") && !url.starts_with("http://")) {
            fail_system(origin_, " redirects to an address that is not HTTP");
        }
    }
    fail_system(origin_, " redirects more than ", max_redirects, " times");
}

HttpResponse HubHttp::request(const std::string& url, Index first_byte, const Sink* sink) {
    CURL* curl = curl_.get();
    Transfer transfer{curl, sink, first_byte};
    const bool with_token = !token_.empty() && origin_of(url) == origin_;
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, sink == nullptr ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, with_token ? token_.c_str() : nullptr);
    curl_easy_setopt(curl, CURLOPT_RANGE, first_byte > 0 ? message(first_byte, "-").c_str() : nullptr);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);

    const CURLcode result = curl_easy_perform(curl);
    if (transfer.error) std::rethrow_exception(transfer.error);
    // Only the origin is shown, since the rest of a storage address is a signed secret.
    if (transfer.received > 0 && result != CURLE_OK) {
        fail_system("the download from ", origin_of(url), " broke off (", curl_easy_strerror(result),
                    "); run again to resume it");
    }
    if (result != CURLE_OK) fail_system("cannot reach ", origin_of(url), ": ", curl_easy_strerror(result));

    const char* redirect = nullptr;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) transfer.response.redirect = redirect;
    return std::move(transfer.response);
}

}  // namespace graft::cli
