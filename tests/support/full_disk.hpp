#pragma once

#include <csignal>

#include <sys/resource.h>

namespace graft::test {

/// Within its scope, a write past the first `room` bytes of any file fails, as it would on a full disk.
/// That includes a redirected standard output, so make no assertion that prints on success inside it.
class FullDisk {
public:
    explicit FullDisk(rlim_t room) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
        ::getrlimit(RLIMIT_FSIZE, &limit_);
        const rlimit lowered{room, limit_.rlim_max};
        ::setrlimit(RLIMIT_FSIZE, &lowered);
    }
    FullDisk(const FullDisk&) = delete;
    FullDisk& operator=(const FullDisk&) = delete;
    ~FullDisk() {
        ::setrlimit(RLIMIT_FSIZE, &limit_);
        std::signal(SIGXFSZ, handler_);
    }

private:
    void (*handler_)(int);
    rlimit limit_{};
};

}  // namespace graft::test
