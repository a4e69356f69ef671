// Attention in tiles, with memory linear in length.
//
// Scores are kept transposed, keys × queries, so that a vector's lanes are different queries. Then the softmax needs
// no reduction across lanes, its result is already a panel for the next product, and keys and values are read where
// they lie, in a cache too.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include <graft/kernels/common/arguments.hpp>
#include <graft/kernels/cpu/pack.hpp>
#include <graft/kernels/cpu/single_query.hpp>

namespace graft::cpu {
inline namespace GRAFT_ISA {

/// One panel of queries, of one head of one sequence.
template <std::floating_point T>
class QueryPanel {
public:
    static constexpr Index max_queries = Tile<T>::cols;
    static constexpr Index max_keys = 96;

    static Index scratch_bytes(const AttentionShape& shape) {
        return (5 * round_up(shape.head_dim, Simd<T>::width) + 2 * max_keys) * max_queries * Index{sizeof(T)};
    }

    /// `position` is that of the first query among the keys, and the dropout's keys start at that query.
    QueryPanel(const AttentionShape& shape, Qkv<const T> head, Index head_index, Index position, RowDropout dropout,
               T* scratch)
        : shape_(shape),
          head_index_(head_index),
          dropout_(dropout),
          head_(head),
          position_(position),
          lanes_(round_up(head.q.rows, V::width)),
          scratch_(scratch) {}

    /// Writes the output and, for the backward, each query's log of its softmax's denominator.
    void forward(View<T> out, T* log_totals) {
        const View<T> queries = take_transposed(head_.q);
        const View<T> weighted = take(shape_.head_dim);
        const View<T> room = take(max_keys);
        T peaks[max_queries];
        T totals[max_queries]{};
        std::fill_n(peaks, max_queries, std::numeric_limits<T>::lowest());
        std::fill_n(weighted.data, weighted.rows * weighted.stride, T{0});

        for_key_blocks([&](Range keys) {
            const View<T> scores = score(room, queries, keys);
            for_vectors<T>(lanes_, [&](auto at) {
                V peak = at.load(peaks);
                for (Index key = 0; key < keys.count; ++key) peak = max(peak, at.load(scores[key]));
                const V shrink = exp(at.load(peaks) - peak);
                V total = at.load(totals) * shrink;
                for (Index key = 0; key < keys.count; ++key) {
                    const V odds = exp(at.load(scores[key]) - peak);
                    at.store(scores[key], odds);
                    total = total + odds;
                }
                for (Index i = 0; i < weighted.rows; ++i) at.store(weighted[i], at.load(weighted[i]) * shrink);
                at.store(peaks, peak);
                at.store(totals, total);
            });
            drop(keys, scores);
            multiply_block(weighted, Strided<T>::transposed(rows(head_.v, keys)), Panels<T>::of(scores), Write::add);
        });

        for_vectors<T>(lanes_, [&](auto at) {
            const V inverse = V(1) / at.load(totals);
            for (Index i = 0; i < weighted.rows; ++i) at.store(weighted[i], at.load(weighted[i]) * inverse);
        });
        transpose(out, weighted.col_range(0, out.rows));
        for (Index i = 0; i < out.rows; ++i) log_totals[i] = peaks[i] + std::log(totals[i]);
    }

    /// Writes d.q, and adds to d.k and d.v. With P the softmax and dP = dO·Vᵀ: dS = P ⊙ (dP − Σ dO ⊙ O).
    void backward(Qkv<T> d, Input<T> d_out, Input<T> out, const T* log_totals) {
        const View<T> queries = take_transposed(head_.q);
        const View<T> d_outs = take_transposed(d_out);
        const Panels<T> query_rows = take_copy(head_.q);
        const Panels<T> d_out_rows = take_copy(d_out);
        const View<T> d_queries = take(shape_.head_dim);
        const View<T> score_room = take(max_keys);
        const View<T> gradient_room = take(max_keys);
        T logs[max_queries]{};
        T expected[max_queries]{};
        std::copy_n(log_totals, out.rows, logs);
        for (Index i = 0; i < out.rows; ++i) expected[i] = dot(d_out[i], out[i], out.cols);

        const auto scale = static_cast<T>(shape_.scale);
        Write write = Write::replace;
        for_key_blocks([&](Range keys) {
            const View<T> p = score(score_room, queries, keys);
            const View<T> ds = gradient_room.row_range(0, keys.count);
            multiply_block(ds, Strided<T>::of(rows(head_.v, keys)), Panels<T>::of(d_outs), Write::replace);
            drop(keys, ds);
            for_vectors<T>(lanes_, [=, &logs, &expected](auto at) {
                const V log_total = at.load(logs);
                const V mean = at.load(expected);
                for (Index key = 0; key < keys.count; ++key) {
                    const V probability = exp(at.load(p[key]) - log_total);
                    at.store(p[key], probability);
                    at.store(ds[key], probability * (at.load(ds[key]) - mean));
                }
            });
            drop(keys, p);
            multiply_block(rows(d.v, keys), Strided<T>::of(p), d_out_rows, Write::add);
            multiply_block(rows(d.k, keys), Strided<T>::of(ds), query_rows, Write::add, scale);
            multiply_block(d_queries, Strided<T>::transposed(rows(head_.k, keys)), Panels<T>::of(ds), write, scale);
            write = Write::add;
        });
        transpose(d.q, d_queries.col_range(0, out.rows));
    }

private:
    using V = Simd<T>;

    static auto rows(auto matrix, Range range) { return matrix.row_range(range.first, range.count); }

    /// Scratch for `count` rows with a lane for each query.
    View<T> take(Index count) {
        const View<T> taken{scratch_, count, lanes_, max_queries};
        scratch_ += count * max_queries;
        return taken;
    }

    View<T> take_transposed(View<const T> matrix) {
        const View<T> taken = take(matrix.cols);
        transpose(taken, matrix);
        pad_to_vector(taken.col_range(0, matrix.rows));
        return taken;
    }

    Panels<T> take_copy(View<const T> matrix) {
        const Index stride = round_up(matrix.cols, V::width);
        const View<T> taken{take(stride).data, matrix.rows, matrix.cols, stride};
        for (Index row = 0; row < matrix.rows; ++row) copy_row(taken[row], matrix[row], matrix.cols);
        pad_to_vector(taken);
        return Panels<T>::of(taken);
    }

    /// Applies the dropout mask of these keys, if there is one.
    void drop(Range keys, View<T> values) const {
        if (dropout_.keys == nullptr) return;
        std::uint64_t row_keys[max_queries]{};
        std::copy_n(dropout_.keys, head_.q.rows, row_keys);
        for (Index key = 0; key < keys.count; ++key) {
            const auto column = static_cast<std::uint32_t>((keys.first + key) * shape_.heads + head_index_);
            T factors[max_queries];
            for (Index i = 0; i < max_queries; ++i) factors[i] = dropout_.mask.template factor<T>(row_keys[i], column);
            for_vectors<T>(lanes_, [&](auto at) { at.store(values[key], at.load(values[key]) * at.load(factors)); });
        }
    }

    /// Visits the keys that at least one query sees.
    void for_key_blocks(const auto& body) const {
        const Index first = shape_.window > 0 ? std::max<Index>(position_ - shape_.window + 1, 0) : 0;
        const Index end = shape_.causal ? position_ + head_.q.rows : head_.k.rows;
        for (Index key = first; key < end; key += max_keys) body(Range{key, std::min(max_keys, end - key)});
    }

    /// The scaled scores of these keys, with −∞ where a query does not see one.
    View<T> score(View<T> room, View<T> queries, Range keys) const {
        const View<T> scores = room.row_range(0, keys.count);
        multiply_block(scores, Strided<T>::of(rows(head_.k, keys)), Panels<T>::of(queries), Write::replace,
                       static_cast<T>(shape_.scale));
        constexpr T hidden = -std::numeric_limits<T>::infinity();
        for (Index key = 0; key < keys.count; ++key) {
            const Index own_lane = keys.first + key - position_;
            const Index first_seeing = shape_.causal ? own_lane : 0;
            const Index end_seeing = shape_.window > 0 ? own_lane + shape_.window : lanes_;
            if (first_seeing <= 0 && end_seeing >= lanes_) continue;
            for_vectors<T>(lanes_, [=, row = scores[key]](auto at) {
                const V lane = V::counting_from(static_cast<T>(at.first));
                const V seen = if_above(V(first_seeing), lane, V(hidden), at.load(row));
                at.store(row, if_above(V(end_seeing), lane, seen, V(hidden)));
            });
        }
        return scores;
    }

    const AttentionShape& shape_;
    Index head_index_;
    RowDropout dropout_;
    Qkv<const T> head_;
    Index position_;
    Index lanes_;
    T* scratch_;
};

/// Calls body(panel, head, queries, keys) for every panel; a task is one head of one sequence.
template <std::floating_point T, class Body>
void for_query_panels(const Team& team, const Qkv<const T>& in, const AttentionShape& shape, const Sequences& sequences,
                      const Body& body) {
    const Index dim = shape.head_dim;
    team.run(sequences.count * shape.heads, [&](Index task, int worker) {
        const Index head = task % shape.heads;
        const Index kv_col = head / (shape.heads / shape.kv_heads) * dim;
        const std::int32_t* const bounds = sequences.offsets + task / shape.heads;
        const Range keys{bounds[0], bounds[1] - bounds[0] + sequences.past};
        for (Index first = bounds[0]; first < bounds[1]; first += QueryPanel<T>::max_queries) {
            const Range queries{first, std::min(QueryPanel<T>::max_queries, bounds[1] - first)};
            const Qkv<const T> mine{in.q.row_range(first, queries.count).col_range(head * dim, dim),
                                    in.k.row_range(keys.first, keys.count).col_range(kv_col, dim),
                                    in.v.row_range(keys.first, keys.count).col_range(kv_col, dim)};
            RowDropout dropout = sequences.dropout;
            if (dropout.keys != nullptr) dropout.keys += first;
            body(QueryPanel<T>{shape, mine, head, first - bounds[0] + sequences.past, dropout, team.scratch<T>(worker)},
                 head, queries, keys);
        }
    });
}

/// log_totals is heads × rows.
template <std::floating_point T>
void attention(const Team& team, View<T> out, View<T> log_totals, const Qkv<const T>& in, const AttentionShape& shape,
               const Sequences& sequences) {
    if (out.rows == 1 && sequences.dropout.keys == nullptr)
        return attend_single_query(team, out.data, log_totals, in, shape, sequences.past + 1);
    for_query_panels(team, in, shape, sequences, [&](QueryPanel<T> panel, Index head, Range queries, Range) {
        panel.forward(out.row_range(queries.first, queries.count).col_range(head * shape.head_dim, shape.head_dim),
                      log_totals[head] + queries.first);
    });
}

/// Heads that share keys run on different threads, so each sums its own gradients of them, in `partials`:
/// (heads · rows) × (2 · head_dim), which also keeps each task's sums contiguous.
template <std::floating_point T>
void attention_backward(const Team& team, const Qkv<T>& d, Input<T> d_out, Input<T> out, Input<T> log_totals,
                        const Qkv<const T>& in, const AttentionShape& shape, const Sequences& sequences,
                        View<T> partials) {
    const Index dim = shape.head_dim;
    for_query_panels(team, in, shape, sequences, [&](QueryPanel<T> panel, Index head, Range queries, Range keys) {
        const auto mine = [&](auto matrix) {
            return matrix.row_range(queries.first, queries.count).col_range(head * dim, dim);
        };
        const View<T> sums = partials.row_range(head * out.rows + keys.first, keys.count);
        if (queries.first == keys.first) std::fill_n(sums.data, sums.size(), T{0});
        panel.backward({mine(d.q), sums.col_range(0, dim), sums.col_range(dim, dim)}, mine(d_out), mine(out),
                       log_totals[head] + queries.first);
    });

    const Index group = shape.heads / shape.kv_heads;
    team.for_rows(out.rows, 2 * out.cols, [&](Index row) {
        for (Index head = 0; head < shape.heads; ++head) {
            const auto fold = head % group == 0 ? copy_row<T> : add_row<T>;
            const T* const sums = partials[head * out.rows + row];
            fold(d.k[row] + head / group * dim, sums, dim);
            fold(d.v[row] + head / group * dim, sums + dim, dim);
        }
    });
}

}  // namespace GRAFT_ISA
}  // namespace graft::cpu
