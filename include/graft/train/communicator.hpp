// How the processes of one training run reach each other. Every process makes the same calls, in the same order.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <graft/core/config.hpp>

namespace graft {

class Communicator {
public:
    Communicator() = default;
    Communicator(const Communicator&) = delete;
    Communicator& operator=(const Communicator&) = delete;
    virtual ~Communicator() = default;

    virtual int rank() const = 0;
    virtual int size() const = 0;

    /// Begins to replace values in host memory by their sums over all processes, the same to the bit in each. They
    /// must be left alone until wait() returns.
    virtual void start_sum(std::span<float> values) = 0;
    virtual void start_sum(std::span<double> values) = 0;
    /// Lets the sums that have begun move on, without waiting.
    virtual void poll() = 0;
    virtual void wait() = 0;

    /// Overwrites the bytes with those of the process `root`.
    virtual void broadcast(std::span<std::byte> bytes, int root) = 0;
};

/// The sums over all processes, in place. Here and elsewhere, null stands for a process that works alone.
inline void sum_over(Communicator* processes, std::span<double> values) {
    if (processes == nullptr) return;
    processes->start_sum(values);
    processes->wait();
}

/// The text that the process `root` gives.
inline std::string text_from(Communicator* processes, int root, std::string text) {
    if (processes == nullptr) return text;
    Index length = std::ssize(text);
    processes->broadcast(std::as_writable_bytes(std::span{&length, 1}), root);
    text.resize(length);
    processes->broadcast(std::as_writable_bytes(std::span{text}), root);
    return text;
}

/// The text that each process gives, by rank.
inline std::vector<std::string> texts_of_all(Communicator* processes, const std::string& own) {
    std::vector<std::string> texts(processes != nullptr ? processes->size() : 1);
    for (int rank = 0; rank < std::ssize(texts); ++rank) texts[rank] = text_from(processes, rank, own);
    return texts;
}

}  // namespace graft
