// The products of a low-rank term, composed of a backend's dropout and its general product.
#pragma once

#include <algorithm>
#include <span>

#include <graft/backend/runtime.hpp>
#include <graft/kernels/common/arguments.hpp>

namespace graft::detail {

/// Calls use(dropout(side.wide)).
template <std::derived_from<Runtime> B, Real T, std::floating_point Accum>
void with_dropped(B& backend, const RankSide<T, Accum>& side, std::invocable<View<const T>> auto use) {
    const View<const T> wide = side.wide;
    if (!side.dropout) return use(wide);
    const Ref<Buffer> room = backend.allocate(wide.size() * Index{sizeof(T)});
    const View<T> dropped{reinterpret_cast<T*>(room->data()), wide.rows, wide.cols, wide.cols};
    backend.dropout(dropped, wide, side.dropout, false);
    use(dropped);
}

/// In one projection, unless the sides see different masks.
template <std::derived_from<Runtime> B, Real T, std::floating_point Accum>
void reduce_rank_plainly(B& backend, View<T> low, std::span<const RankSide<T, Accum>> sides) {
    const bool masked = std::ranges::any_of(sides, [](const auto& side) { return !!side.dropout; });
    List<typename B::Part> factors{backend.heap().resource(), sides.size()};
    for (const RankSide<T, Accum>& side : sides) {
        const auto& factor = factors.add({B::codec(side.factor)});
        if (!masked) continue;
        with_dropped(backend, side, [&](View<const T> x) { backend.project(side.narrowed, x, {&factor, 1}); });
    }
    if (!masked) backend.project(low, sides.front().wide, factors.items());
}

template <std::derived_from<Runtime> B, Real T, std::floating_point Accum>
void factor_backward_plainly(B& backend, std::span<const RankSide<T, Accum>> sides) {
    for (const RankSide<T, Accum>& side : sides) {
        with_dropped(backend, side, [&](View<const T> wide) {
            if (side.narrowed) {
                backend.product(side.narrowed, wide, side.factor, {.transpose_b = side.is_input, .scale = side.scale});
            }
            if (!side.gradient) return;
            backend.product(side.gradient, side.is_input ? side.other : wide, side.is_input ? wide : side.other,
                            {.transpose_a = true, .scale = side.scale, .accumulate = true});
        });
    }
}

}  // namespace graft::detail
