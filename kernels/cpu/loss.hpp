#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include <graft/core/tokens.hpp>
#include <graft/core/view.hpp>
#include <graft/kernels/cpu/lanes.hpp>
#include <graft/kernels/cpu/team.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// losses[i] = weight · −log softmax(logits[i])[labels[i]], and its gradient unless that view is empty.
/// The gradient may overwrite the logits. An ignored label gives zeros.
template <std::floating_point T>
void cross_entropy(const Team& team, T* losses, View<T> gradient, Input<T> logits, const Token* labels, T weight) {
    using V = Simd<T>;
    static constexpr T lowest = -std::numeric_limits<T>::infinity();
    team.for_rows(logits.rows, logits.cols, [&](Index row) {
        const T* const in = logits[row];
        T* const out = gradient ? gradient[row] : nullptr;
        const Token label = labels[row];
        if (label == ignored_label) {
            losses[row] = 0;
            if (out != nullptr) std::fill_n(out, logits.cols, T{0});
            return;
        }
        V peaks(lowest);
        for_vectors<T>(logits.cols, [&](auto at) { peaks = max(peaks, at.load(in, lowest)); });
        const T peak = peaks.largest();
        const T chosen = in[label] - peak;

        V totals(0);
        for_vectors<T>(logits.cols, [&totals, in, out, peak](auto at) {
            const V odds = exp(at.load(in, lowest) - V(peak));
            totals = totals + odds;
            if (out != nullptr) at.store(out, odds);
        });
        const T total = totals.sum();
        losses[row] = weight * (std::log(total) - chosen);
        if (out == nullptr) return;
        for_vectors<T>(logits.cols,
                       [out, factor = V(weight / total)](auto at) { at.store(out, at.load(out) * factor); });
        out[label] -= weight;
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
