// Picking rows or columns by id, and adding their gradients back.
#pragma once

#include <graft/core/tokens.hpp>
#include <graft/kernels/cuda/reduce.cuh>

namespace graft::gpu {

/// Element `col` of the table's row, or column, `id`.
template <Value T>
__device__ T* entry(View<T> table, Axis axis, Token id, Index col) {
    return axis == Axis::rows ? table[id] + col : table[col] + id;
}

template <Value T>
Walk table_walk(View<const T> picked, View<const T> table, Axis axis) {
    return {picked.rows, picked.cols, axis == Axis::rows && all_fit_packs(picked, table)};
}

template <int W, Value T>
__global__ void gather_kernel(Walk walk, View<T> out, View<const T> table, const Token* ids, Axis axis) {
    const Strip strip = walk.mine();
    for (Index row = strip.first; strip && row < strip.end; row += strip.step) {
        store(out[row] + strip.col, load<W>(entry(table, axis, ids[row], strip.col)));
    }
}

template <Value T>
void gather(Stream stream, View<T> out, Input<T> table, const Token* ids, Axis axis) {
    table_walk<T>(out, table, axis)
        .run(stream, gather_kernel<full_width, T>, gather_kernel<1, T>, out, table, ids, axis);
}

/// Chains the rows that have one id.
struct Link {
    Index next;  // the number of rows, at the end of a chain
    bool leads;
};

/// A warp for each row compares it with all others, which at any batch's size costs less than a sort's launches.
template <std::integral Id>
__global__ void link_kernel(Link* links, const Id* ids, Index count) {
    const Index row = warp_index();
    if (row >= count) return;
    const Id id = ids[row];
    Index first = row;
    Index next = count;
    for (Index other = lane_index(); other < count; other += warp_size) {
        if (ids[other] != id) continue;
        first = smaller(first, other);
        if (other > row) next = smaller(next, other);
    }
    const auto earlier = [](Index a, Index b) { return smaller(a, b); };
    first = warp_reduce(first, earlier);
    next = warp_reduce(next, earlier);
    if (lane_index() == 0) links[row] = {next, first == row};
}

template <int W, Value T>
__global__ void scatter_kernel(Walk walk, View<T> table, View<const T> values, const Token* ids, Axis axis,
                               const Link* links) {
    const Strip strip = walk.mine();
    for (Index row = strip.first; strip && row < strip.end; row += strip.step) {
        if (!links[row].leads) continue;
        T* const target = entry(table, axis, ids[row], strip.col);
        Pack<W> sum = load<W>(target);
        for (Index each = row; each < strip.end; each = links[each].next) sum = sum + load<W>(values[each] + strip.col);
        store(target, sum);
    }
}

/// The gradient of gather. The first row with an id adds up all that have it, in order. `links` has room for each row.
template <Value T>
void scatter_add(Stream stream, View<T> table, Input<T> values, const Token* ids, Axis axis, Link* links) {
    launch(stream, Grid::of_warps(values.rows), link_kernel<Token>, links, ids, values.rows);
    table_walk<T>(values, table, axis)
        .run(stream, scatter_kernel<full_width, T>, scatter_kernel<1, T>, table, values, ids, axis, links);
}

}  // namespace graft::gpu
