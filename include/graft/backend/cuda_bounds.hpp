// The largest magnitude in each group of frozen weights, which sets their scale in FP8. This header needs no part of
// CUDA.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include <graft/backend/runtime.hpp>
#include <graft/kernels/common/arguments.hpp>

namespace graft::gpu {

/// Places in the device's memory, by the stamps of a group's weights. None is ever reused, as a graph may read it.
class WeightBounds {
public:
    /// A model has about four groups in each block.
    static constexpr Index capacity = 1 << 14;

    struct Place {
        float* largest;
        bool known;
    };

    explicit WeightBounds(Runtime& memory) : room_(memory.allocate((1 + capacity) * Index{sizeof(float)})) {}

    /// The one place of all groups that are not remembered.
    Place shared() const { return {places() + capacity, false}; }

    /// Unless it is known, the caller fills it.
    template <std::ranges::sized_range Parts>
    Place find(const Parts& parts) {
        const auto may_change = [](const auto& part) { return part.stamp == WeightStamp{}; };
        Group group{};
        if (parts.size() > group.size() || std::ranges::any_of(parts, may_change)) return shared();
        std::ranges::transform(parts, group.begin(), [](const auto& part) { return part.stamp; });
        if (const auto found = known_.find(group); found != known_.end()) return {found->second, true};
        float* const place = places() + known_.size();
        if (std::ssize(known_) < capacity) known_.emplace(group, place);
        return {place, false};
    }

private:
    using Group = std::array<WeightStamp, 3>;

    float* places() const { return reinterpret_cast<float*>(room_->data()); }

    Ref<Buffer> room_;
    std::map<Group, float*> known_;
};

}  // namespace graft::gpu
