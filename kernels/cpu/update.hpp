#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include <graft/core/view.hpp>
#include <graft/kernels/common/update.hpp>
#include <graft/kernels/cpu/lanes.hpp>
#include <graft/kernels/cpu/team.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

template <std::floating_point T>
double sum_of_squares(const Team& team, const T* values, Index count) {
    constexpr Index piece = 2048;  // short enough for a sum in T to stay accurate
    std::array<double, 64> totals{};
    const Index tasks = std::min(team.tasks_for(count), std::ssize(totals));
    team.run(tasks, [&](Index task, int) {
        const Range mine = share(count, task, tasks, piece);
        double total = 0;
        for (Index first = mine.first; first < mine.end(); first += piece) {
            total += dot(values + first, values + first, std::min(piece, mine.end() - first));
        }
        totals[task] = total;
    });
    return std::accumulate(totals.begin(), totals.end(), 0.0);
}

/// Applies the step that `state` describes, unless it is to be skipped, and clears the gradients in the same pass.
template <UpdateRule Rule, std::floating_point T>
void update(const Team& team, const Rule& rule, View<const Segment<T>> segments, T* gradients, View<T> moments,
            const UpdateState& state) {
    team.for_rows(segments.cols, moments.cols / segments.cols, [&](Index index) {
        const Segment<T> segment = segments.data[index];
        T* const gradient = gradients + segment.offset;
        if (!state.applies()) {
            std::fill_n(gradient, segment.size, T{0});
            return;
        }
        const auto step = rule.template at<T>(state, segment.tuning);
        for_vectors<T>(segment.size, [=, clip = Simd<T>(state.gradient_scale)](auto at) {
            Simd<T> moment[Rule::moments];
#pragma GCC unroll 4
            for (int i = 0; i < Rule::moments; ++i) moment[i] = at.load(moments[i] + segment.offset);
            at.store(segment.values, step(at.load(segment.values), at.load(gradient) * clip, moment));
#pragma GCC unroll 4
            for (int i = 0; i < Rule::moments; ++i) at.store(moments[i] + segment.offset, moment[i]);
            at.store(gradient, Simd<T>(0));
        });
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
