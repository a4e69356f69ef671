#pragma once

#include <array>
#include <atomic>
#include <csignal>

#include "processes.hpp"

namespace graft::cli {

/// Within its scope, Ctrl-C, SIGTERM and a closed terminal ask the program to stop rather than kill it. So
/// does SIGUSR1, which launchers pass on to their processes.
class StopRequest {
public:
    StopRequest() {
        for (Handler& handler : handlers_) {
            // Ctrl-C also kills a `tee` that progress is piped into, and writing to it must not be fatal.
            handler.previous = std::signal(handler.signal, handler.signal == SIGPIPE ? SIG_IGN : on_signal);
            const bool under_nohup = handler.signal == SIGHUP && handler.previous == SIG_IGN;
            if (under_nohup) std::signal(SIGHUP, SIG_IGN);
        }
    }
    StopRequest(const StopRequest&) = delete;
    StopRequest& operator=(const StopRequest&) = delete;
    ~StopRequest() {
        for (const Handler& handler : handlers_) std::signal(handler.signal, handler.previous);
        flag() = false;
    }

    /// Whether any of the processes has been asked, so that all stop at the same point.
    static bool pending(const Processes& processes) { return processes.any(flag()); }

private:
    struct Handler {
        int signal;
        void (*previous)(int) = nullptr;
    };

    static std::atomic<bool>& flag() {
        static constinit std::atomic<bool> raised = false;
        return raised;
    }
    static void on_signal(int) { flag() = true; }

    std::array<Handler, 5> handlers_{{{SIGINT}, {SIGTERM}, {SIGHUP}, {SIGUSR1}, {SIGPIPE}}};
};

}  // namespace graft::cli
