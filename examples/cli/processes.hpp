// This process's place among those that run one command together.
#pragma once

#include <map>
#include <span>
#include <string>
#include <type_traits>

#include <graft/train/communicator.hpp>

namespace graft::cli {

/// Calls that involve the others must be made by all, in the same order.
struct Processes {
    /// Null for a process that no launcher started, and for those that `plan` imagines.
    Communicator* all = nullptr;
    /// Among those of this machine.
    int local_rank = 0;
    int local_count = 1;

    int count() const { return all != nullptr ? all->size() : local_count; }
    /// Whether this is the one that speaks, and writes files.
    bool leads() const { return all == nullptr || all->rank() == 0; }

    /// Whether the condition holds in any process.
    bool any(bool condition) const;

    template <class T>
    requires std::is_trivially_copyable_v<T>
    [[nodiscard]] T of_leader(T value) const {
        if (all != nullptr) all->broadcast(std::as_writable_bytes(std::span{&value, 1}), 0);
        return value;
    }

    /// Refuses, in all processes, facts that differ between them.
    void require_agreement(const std::map<std::string, std::string>& facts) const;

    /// How many processes, with this one, give the same text. None returns before all have called.
    int count_alike(const std::string& own) const;

    /// This process's part of the cores that it shares with others.
    int share_of_cores() const;
};

}  // namespace graft::cli
