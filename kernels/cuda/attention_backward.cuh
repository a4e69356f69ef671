// With P the softmax and dP = dO·Vᵀ:  dS = P ⊙ (dP − Σ dO ⊙ O),  dQ = dS·K,  dK = dSᵀ·Q,  dV = Pᵀ·dO.
//
// One kernel owns queries and another keys. Both find dS, which costs two products more than sharing it would, but no
// sum crosses blocks: there is no atomic, no f32 copy of dQ, and no variation between runs.
#pragma once

#include <graft/kernels/cuda/attention.cuh>

namespace graft::gpu {

/// The statistics are rows × heads.
template <Value T>
struct AttentionHistory {
    View<const T> d_out;
    const float* log_totals;
    const float* expected;  // Σ dO ⊙ O
};

struct alignas(8) QueryTerms {
    float log2_total, expected;

    template <Value T, int Rows>
    __device__ static QueryTerms of(const AttentionHistory<T>& history, const AttentionTask<Rows>& task, Index head,
                                    int query) {
        if (query >= task.queries) return {0, 0};
        const Index at = task.statistic(head, query);
        return {history.log_totals[at] * log2_e, history.expected[at]};
    }

    /// Turns a score into P, and dP into dS.
    __device__ void apply(float& score, float& gradient, float log2_scale, bool seen) const {
        score = seen ? fast_exp2(score * log2_scale - log2_total) : 0;
        gradient = score * (gradient - expected);
    }
};

template <Value T>
__global__ void expected_kernel(float* expected, View<const T> d_out, View<const T> out, Index heads, Index dim) {
    const Index row = warp_index() / heads;
    if (row >= out.rows) return;
    const Index first = warp_index() % heads * dim;
    float sum = 0;
    for (Index col = first + lane_index(); col < first + dim; col += warp_size) {
        sum += static_cast<float>(d_out[row][col]) * static_cast<float>(out[row][col]);
    }
    sum = warp_reduce(sum);
    if (lane_index() == 0) expected[warp_index()] = sum;
}

template <Value T, int Dim>
__global__ void __launch_bounds__(Tile<T, Dim>::threads)
    query_gradient_kernel(View<T> dq, AttentionHistory<T> history, AttentionInputs<T> in) {
    using Tiles = Tile<T, Dim>;
    using Scores = typename Tiles::Scores;
    const AttentionTask<Tiles::rows> task{in.shape, in.sequences, in.shape.heads, true};
    if (task.first >= task.queries) return;
    Tiles* const tiles = reinterpret_cast<Tiles*>(shared_memory());
    Tiles &q = tiles[0], &d_out = tiles[1], &k = tiles[2], &v = tiles[3];
    const Index kv_head = task.head / (in.shape.heads / in.shape.kv_heads);
    const int end = task.end_key();
    const auto fetch = [&](Tiles& tile, View<const T> from, int key) {
        tile.fetch(task.part(from, kv_head, key, end), in.packed);
    };
    q.fetch(task.part(in.qkv.q, task.head, task.first, task.queries), in.packed);
    d_out.fetch(task.part(history.d_out, task.head, task.first, task.queries), in.packed);
    fetch(v, in.qkv.v, task.first_key());
    fetch(k, in.qkv.k, task.first_key());

    const auto scale = static_cast<float>(in.shape.scale);
    const QueryTerms terms[]{QueryTerms::of(history, task, task.head, task.first + Scores::row(0)),
                             QueryTerms::of(history, task, task.head, task.first + Scores::row(1))};
    typename Tiles::Result sums{};
    for (int key = task.first_key(); key < end; key += Tiles::rows) {
        await_older_tiles();
        Scores gradients = d_out.times_transposed(v);
        __syncthreads();
        fetch(v, in.qkv.v, key + Tiles::rows);
        task.drop(gradients, task.head, task.first, key);

        await_older_tiles();
        Scores scores = q.times_transposed(k);
        const bool all = task.sees_all(task.first, key);
        scores.for_each(gradients, [&](float& score, float& gradient, int half, int col) {
            terms[half].apply(score, gradient, scale * log2_e,
                              all || task.sees(task.first + Scores::row(half), key + col));
        });
        k.add_weighted(sums, gradients);
        __syncthreads();
        fetch(k, in.qkv.k, key + Tiles::rows);
    }
    sums.for_each([&](float& sum, int, int) { sum *= scale; });
    sums.write(task.part(dq, task.head, task.first, task.queries));
}

/// Here scores are keys × queries. A block visits every head that shares its keys.
template <Value T, int Dim>
__global__ void __launch_bounds__(Tile<T, Dim>::threads)
    key_gradient_kernel(View<T> dk, View<T> dv, AttentionHistory<T> history, AttentionInputs<T> in) {
    using Tiles = Tile<T, Dim>;
    using Scores = typename Tiles::Scores;
    const AttentionTask<Tiles::rows> task{in.shape, in.sequences, in.shape.kv_heads, false};
    if (task.first >= task.keys) return;
    Tiles* const tiles = reinterpret_cast<Tiles*>(shared_memory());
    Tiles &q = tiles[0], &d_out = tiles[1], &k = tiles[2], &v = tiles[3];
    QueryTerms* const terms = reinterpret_cast<QueryTerms*>(tiles + 4);
    k.fetch(task.part(in.qkv.k, task.head, task.first, task.keys), in.packed);
    v.fetch(task.part(in.qkv.v, task.head, task.first, task.keys), in.packed);

    const auto scale = static_cast<float>(in.shape.scale);
    const Index group = in.shape.heads / in.shape.kv_heads;
    const int end = task.end_query();
    typename Tiles::Result key_sums{};
    typename Tiles::Result value_sums{};
    for (Index head = task.head * group; head < (task.head + 1) * group; ++head) {
        const auto fetch = [&](Tiles& tile, View<const T> from, int query) {
            tile.fetch(task.part(from, head, query, end), in.packed);
        };
        fetch(d_out, history.d_out, task.first_query());
        fetch(q, in.qkv.q, task.first_query());
        for (int query = task.first_query(); query < end; query += Tiles::rows) {
            const QueryTerms mine = QueryTerms::of(history, task, head, query + threadIdx.x % Tiles::rows);
            await_older_tiles();
            Scores gradients = v.times_transposed(d_out);
            if (threadIdx.x < Tiles::rows) terms[threadIdx.x] = mine;  // only now, so that the product hid its load
            task.template drop<true>(gradients, head, query, task.first);
            await_copies<0>();
            __syncthreads();
            Scores scores = k.times_transposed(q);
            const bool all = task.sees_all(query, task.first);
            scores.for_each(gradients, [&](float& score, float& gradient, int half, int col) {
                terms[col].apply(score, gradient, scale * log2_e,
                                 all || task.sees(query + col, task.first + Scores::row(half)));
            });
            task.template drop<true>(scores, head, query, task.first);
            d_out.add_weighted(value_sums, scores);
            __syncthreads();
            fetch(d_out, history.d_out, query + Tiles::rows);
            q.add_weighted(key_sums, gradients);
            __syncthreads();
            fetch(q, in.qkv.q, query + Tiles::rows);
        }
    }
    key_sums.for_each([&](float& sum, int, int) { sum *= scale; });
    key_sums.write(task.part(dk, task.head, task.first, task.keys));
    value_sums.write(task.part(dv, task.head, task.first, task.keys));
}

/// `expected` has room for rows × heads.
template <Value T>
void attention_backward(Stream stream, const Qkv<T>& d, Input<T> d_out, Input<T> out, const float* log_totals,
                        const Qkv<const T>& qkv, const AttentionShape& shape, const Sequences& sequences,
                        float* expected) {
    const AttentionInputs<T> in{qkv, shape, sequences, all_fit_packs(qkv.q, qkv.k, qkv.v, d_out, shape.head_dim)};
    const AttentionHistory<T> history{d_out, log_totals, expected};
    launch(stream, Grid::of_warps(out.rows * shape.heads), expected_kernel<T>, expected, d_out, out, shape.heads,
           shape.head_dim);
    with_tile_width(shape.head_dim, [&]<int Dim>() {
        launch(stream, attention_grid<T, Dim>(sequences, shape.heads, 4), query_gradient_kernel<T, Dim>, d.q, history,
               in);
        launch(stream, attention_grid<T, Dim>(sequences, shape.kv_heads, 4, Tile<T, Dim>::rows * sizeof(QueryTerms)),
               key_gradient_kernel<T, Dim>, d.k, d.v, history, in);
    });
}

}  // namespace graft::gpu
