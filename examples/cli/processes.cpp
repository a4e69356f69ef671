#include "processes.hpp"

#include <algorithm>

#include <graft/train/checkpoint_record.hpp>

#include "machine.hpp"

namespace graft::cli {

bool Processes::any(bool condition) const {
    double votes = condition ? 1 : 0;
    sum_over(all, {&votes, 1});
    return votes > 0;
}

void Processes::require_agreement(const RunIdentity& facts) const {
    const std::string own = nlohmann::json(facts).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    const std::vector<std::string> texts = texts_of_all(all, own);
    const auto facts_of = [&](int rank) { return nlohmann::json::parse(texts[rank]).get<RunIdentity>(); };
    for (int rank = 1; rank < std::ssize(texts); ++rank) {
        const std::string changes = differences(facts_of(0), facts_of(rank));
        require(changes.empty(), "the processes disagree: from process 0 to process ", rank, ", ", changes);
    }
}

int Processes::count_alike(const std::string& own) const {
    return static_cast<int>(std::ranges::count(texts_of_all(all, own), own));
}

int Processes::share_of_cores() const {
    // A launcher may have bound each process to cores of its own, or some of them to each socket.
    return allowed_cores(all != nullptr ? count_alike(name_of_core_set()) : local_count, local_count);
}

}  // namespace graft::cli
