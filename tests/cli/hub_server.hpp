// A small HTTP server on the loopback interface, to stand in for the hub.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <thread>
#include <utility>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <graft/core/error.hpp>

namespace graft::test {

/// A port of the test's own. Until something listens on it, it refuses connections.
class LoopbackPort {
public:
    LoopbackPort() : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
        sockaddr_in address{};
        address.sin_family = AF_INET;
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        socklen_t size = sizeof address;
        auto* generic = reinterpret_cast<sockaddr*>(&address);
        if (::bind(socket_, generic, size) != 0 || ::getsockname(socket_, generic, &size) != 0) {
            fail_system("cannot bind a loopback port");
        }
        url_ = message("http://127.0.0.1:", ntohs(address.sin_port));
    }
    LoopbackPort(const LoopbackPort&) = delete;
    LoopbackPort& operator=(const LoopbackPort&) = delete;
    ~LoopbackPort() { ::close(socket_); }

    int socket() const { return socket_; }
    const std::string& url() const { return url_; }

private:
    int socket_;
    std::string url_;
};

struct HttpRequest {
    std::string text;

    bool is_head() const { return text.starts_with("HEAD "); }
    std::string path() const { return between(" ", " "); }
    std::string header(const std::string& name) const { return between("\r\n" + name + ": ", "\r\n"); }

    std::string between(const std::string& before, const std::string& after) const {
        const auto found = text.find(before);
        if (found == std::string::npos) return {};
        const auto start = found + before.size();
        return text.substr(start, text.find(after, start) - start);
    }
};

struct HttpReply {
    int status;
    /// Lines that each end in CRLF.
    std::string headers{};
    std::string body{};
    /// How many bytes of the body are sent before the connection drops.
    std::size_t sent = std::string::npos;
};

class HttpServer {
public:
    using Handler = std::function<HttpReply(const HttpRequest&)>;

    explicit HttpServer(Handler handler) : handler_(std::move(handler)) {
        if (::listen(port_.socket(), 16) != 0) fail_system("cannot listen on ", url());
        thread_ = std::thread{[this] {
            for (int client = 0; (client = ::accept(port_.socket(), nullptr, nullptr)) >= 0; ::close(client)) {
                answer(client);
            }
        }};
    }
    HttpServer(const HttpServer&) = delete;
    HttpServer& operator=(const HttpServer&) = delete;
    ~HttpServer() {
        ::shutdown(port_.socket(), SHUT_RDWR);
        thread_.join();
    }

    const std::string& url() const { return port_.url(); }

private:
    void answer(int client) const {
        HttpRequest request;
        while (!request.text.ends_with("\r\n\r\n")) {
            std::array<char, 1024> buffer{};
            const auto count = ::recv(client, buffer.data(), buffer.size(), 0);
            if (count <= 0) return;
            request.text.append(buffer.data(), count);
        }
        const HttpReply reply = handler_(request);
        const std::string text =
            message("HTTP/1.1 ", reply.status, " -\r\nConnection: close\r\nContent-Length: ", reply.body.size(), "\r\n",
                    reply.headers, "\r\n", request.is_head() ? "" : reply.body.substr(0, reply.sent));
        ::send(client, text.data(), text.size(), MSG_NOSIGNAL);
    }

    LoopbackPort port_;
    Handler handler_;
    std::thread thread_;
};

}  // namespace graft::test
