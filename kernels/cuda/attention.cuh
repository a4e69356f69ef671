// Attention in tiles, with memory linear in length, on the CUDA Toolkit alone.
//
// A block owns one tile of queries, and streams the keys and values past it. Their two tiles take turns: one loads
// while the other is multiplied.
#pragma once

#include <cfloat>

#include <graft/kernels/common/arguments.hpp>
#include <graft/kernels/cuda/attention_tile.cuh>

namespace graft::gpu {

inline constexpr Index max_head_dim = 256;
inline constexpr float log2_e = 1.4426950408889634F;

template <Value T>
struct AttentionInputs {
    Qkv<const T> qkv;
    AttentionShape shape;
    Sequences sequences;
    bool packed;  // whether every tile can be fetched in vectors
};

/// One block's head, sequence and tile. Queries and keys are counted from the start of the sequence.
template <int Rows>
class AttentionTask {
public:
    /// The grid is tiles × sequences × heads, and the tiles with the most work come first.
    __device__ AttentionTask(const AttentionShape& shape, const Sequences& sequences, Index heads, bool owns_queries)
        : head(blockIdx.x % heads),
          shape_(shape),
          dropout_(sequences.dropout),
          past_(static_cast<int>(sequences.past)) {
        const std::int32_t* const bounds = sequences.offsets + blockIdx.x / heads % sequences.count;
        const Index tile = blockIdx.x / heads / sequences.count;
        start_ = bounds[0];
        queries = bounds[1] - bounds[0];
        keys = queries + past_;
        first = static_cast<int>(Rows * (owns_queries ? ceil_div(sequences.longest, Rows) - 1 - tile : tile));
        window_ = shape.window > 0 && shape.window < keys ? static_cast<int>(shape.window) : keys;
    }

    // The keys that this tile of queries sees, and the queries that see this tile of keys.
    __device__ int first_key() const { return larger(first + past_ - window_ + 1, 0); }
    __device__ int end_key() const { return shape_.causal ? smaller(first + past_ + Rows, keys) : keys; }
    __device__ int first_query() const { return shape_.causal ? first : 0; }
    __device__ int end_query() const { return first + smaller(Rows - 1 + window_, queries - first); }

    __device__ bool sees(int query, int key) const {
        const int back = query + past_ - key;
        return query < queries && key < keys && back < window_ && (back >= 0 || !shape_.causal);
    }

    /// Whether the tiles that start here need no mask.
    __device__ bool sees_all(int query, int key) const {
        return sees(query, key + Rows - 1) && sees(query + Rows - 1, key);
    }

    /// Applies dropout, if there is any, to the tile that starts here: queries × keys, or else its transpose.
    template <bool Transposed = false>
    __device__ __forceinline__ void drop(Fragments<Rows>& tile, Index of_head, int query, int key) const {
        if (dropout_.keys == nullptr) return;
        tile.for_each([&](float& value, int half, int col) {
            const int row = Fragments<Rows>::row(half);
            const std::uint64_t row_key =
                dropout_.keys[start_ + smaller(query + (Transposed ? col : row), queries - 1)];
            const Index column = (key + (Transposed ? row : col)) * shape_.heads + of_head;
            value *= dropout_.mask.factor<float>(row_key, static_cast<std::uint32_t>(column));
        });
    }

    /// One head of the sequence's rows from `row` to `end`; empty if there are none.
    template <Value T>
    __device__ View<T> part(View<T> matrix, Index of_head, int row, int end) const {
        if (row >= end) return {};
        return matrix.row_range(start_ + row, end - row).col_range(of_head * shape_.head_dim, shape_.head_dim);
    }

    __device__ Index statistic(Index of_head, int query) const { return (start_ + query) * shape_.heads + of_head; }

    Index head;
    int first, queries, keys;

private:
    AttentionShape shape_;
    RowDropout dropout_;
    Index start_;
    int past_, window_;
};

template <Value T, int Dim>
__global__ void __launch_bounds__(Tile<T, Dim>::threads)
    attention_kernel(View<T> out, float* log_totals, AttentionInputs<T> in) {
    using Tiles = Tile<T, Dim>;
    using Scores = typename Tiles::Scores;
    const AttentionTask<Tiles::rows> task{in.shape, in.sequences, in.shape.heads, true};
    if (task.first >= task.queries) return;
    Tiles* const tiles = reinterpret_cast<Tiles*>(shared_memory());
    Tiles &q = tiles[0], &k = tiles[1], &v = tiles[2];
    const Index kv_head = task.head / (in.shape.heads / in.shape.kv_heads);
    const int end = task.end_key();
    const auto fetch = [&](Tiles& tile, View<const T> from, int key) {
        tile.fetch(task.part(from, kv_head, key, end), in.packed);
    };
    q.fetch(task.part(in.qkv.q, task.head, task.first, task.queries), in.packed);
    fetch(k, in.qkv.k, task.first_key());
    fetch(v, in.qkv.v, task.first_key());

    const float scale = static_cast<float>(in.shape.scale) * log2_e;  // so that powers are of 2
    typename Tiles::Result weighted{};
    float peaks[]{-FLT_MAX, -FLT_MAX};
    float totals[]{0, 0};
    for (int key = task.first_key(); key < end; key += Tiles::rows) {
        await_older_tiles();
        Scores scores = q.times_transposed(k);
        __syncthreads();
        fetch(k, in.qkv.k, key + Tiles::rows);

        scores.for_each([&](float& score, int, int) { score *= scale; });
        if (!task.sees_all(task.first, key)) {
            scores.for_each([&](float& score, int half, int col) {
                if (!task.sees(task.first + Scores::row(half), key + col)) score = -INFINITY;
            });
        }
        float shrink[]{peaks[0], peaks[1]};
        scores.for_each([&](float score, int half, int) { peaks[half] = fmaxf(peaks[half], score); });
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            peaks[half] = warp_reduce<4>(peaks[half], Larger{});
            shrink[half] = fast_exp2(shrink[half] - peaks[half]);
            totals[half] *= shrink[half];
        }
        scores.for_each([&](float& score, int half, int) {
            score = fast_exp2(score - peaks[half]);
            totals[half] += score;
        });
        task.drop(scores, task.head, task.first, key);
        weighted.for_each([&](float& sum, int half, int) { sum *= shrink[half]; });

        await_older_tiles();
        v.add_weighted(weighted, scores);
        __syncthreads();
        fetch(v, in.qkv.v, key + Tiles::rows);
    }

    float inverse[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const float sum = warp_reduce<4>(totals[half]);
        inverse[half] = 1 / sum;
        const int query = task.first + Scores::row(half);
        if (query < task.queries && lane_index() % 4 == 0) {
            log_totals[task.statistic(task.head, query)] = peaks[half] / log2_e + logf(sum);
        }
    }
    weighted.for_each([&](float& sum, int half, int) { sum *= inverse[half]; });
    weighted.write(task.part(out, task.head, task.first, task.queries));
}

/// Calls use.operator()<Dim>() with the width of the tiles that hold a head.
template <class Use>
void with_tile_width(Index head_dim, Use use) {
    require(head_dim <= max_head_dim, "attention on a GPU takes heads of up to ", max_head_dim, ", not ", head_dim);
    if (head_dim <= 64) return use.template operator()<64>();
    if (head_dim <= 128) return use.template operator()<128>();
    use.template operator()<max_head_dim>();
}

template <Value T, int Dim>
Grid attention_grid(const Sequences& sequences, Index heads, int tiles, int more_bytes = 0) {
    using Tiles = Tile<T, Dim>;
    return {ceil_div(sequences.longest, Tiles::rows) * sequences.count * heads, Tiles::threads,
            tiles * static_cast<int>(sizeof(Tiles)) + more_bytes};
}

/// log_totals is rows × heads, as cuDNN has it, so either's backward can follow either's forward.
template <Value T>
void attention(Stream stream, View<T> out, float* log_totals, const Qkv<const T>& qkv, const AttentionShape& shape,
               const Sequences& sequences) {
    const AttentionInputs<T> in{qkv, shape, sequences, all_fit_packs(qkv.q, qkv.k, qkv.v, shape.head_dim)};
    with_tile_width(shape.head_dim, [&]<int Dim>() {
        launch(stream, attention_grid<T, Dim>(sequences, shape.heads, 3), attention_kernel<T, Dim>, out, log_totals,
               in);
    });
}

}  // namespace graft::gpu
