#pragma once

#include <algorithm>

#include <graft/core/view.hpp>
#include <graft/kernels/common/update.hpp>
#include <graft/kernels/cpu/lanes.hpp>
#include <graft/kernels/cpu/team.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

template <std::floating_point T>
double sum_of_squares(const Team& team, const T* values, Index count) {
    constexpr Index piece = 2048;  // short enough for a sum in T to stay accurate
    const Index tasks = team.tasks_for(count);
    team.run(tasks, [&](Index task, int) {
        const Range mine = share(count, task, tasks, piece);
        double total = 0;
        for (Index first = mine.first; first < mine.end(); first += piece) {
            total += dot(values + first, values + first, std::min(piece, mine.end() - first));
        }
        *team.scratch<double>(task) = total;
    });
    double total = 0;
    for (Index task = 0; task < tasks; ++task) total += *team.scratch<double>(task);
    return total;
}

/// Applies the step that `state` describes, unless it is to be skipped, and clears the gradients in the same pass.
template <UpdateRule Rule, std::floating_point T>
void update(const Team& team, const Rule& rule, View<const Segment<T>> segments, T* gradients, View<T> moments,
            const UpdateState& state) {
    const auto decayed = rule.template at<T>(state, true);
    const auto undecayed = rule.template at<T>(state, false);
    team.for_rows(segments.cols, moments.cols / segments.cols, [&](Index index) {
        const Segment<T> segment = segments.data[index];
        T* const gradient = gradients + segment.offset;
        if (!state.applies()) {
            std::fill_n(gradient, segment.size, T{0});
            return;
        }
        const auto step = segment.decays ? decayed : undecayed;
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
