// softmax(scale · Q·Kᵀ) · V within each example, on rows that are [q | k | v]. No score outlives its tile.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include <graft/autograd/record.hpp>
#include <graft/autograd/saved.hpp>
#include <graft/ops/dropout.hpp>

namespace graft {

/// Where each example of an unpadded batch starts, and where the last one ends.
template <Backend B>
class Boundaries {
public:
    Boundaries(B& backend, std::span<const std::int32_t> offsets) {
        require(!offsets.empty() && offsets.front() == 0 && std::ranges::is_sorted(offsets),
                "the boundaries of examples must rise from 0");
        offsets_ = upload(backend, {std::ssize(offsets)}, offsets);
        rows_ = offsets.back();
        for (std::size_t i = 1; i < offsets.size(); ++i)
            longest_ = std::max<Index>(longest_, offsets[i] - offsets[i - 1]);
    }

    Index rows() const { return rows_; }
    Index count() const { return offsets_.size() - 1; }
    const Tensor<B, std::int32_t>& tensor() const { return offsets_; }
    Sequences view(Index past, RowDropout dropout = {}) const {
        return {offsets_.view().data, count(), longest_, past, dropout};
    }

private:
    Tensor<B, std::int32_t> offsets_;
    Index rows_ = 0;
    Index longest_ = 0;
};

namespace detail {

template <Backend B>
B& check_attention(const Tensor<B>& qkv, const AttentionShape& shape, const Boundaries<B>& examples) {
    require(shape.heads > 0 && shape.kv_heads > 0 && shape.head_dim > 0 && shape.heads % shape.kv_heads == 0,
            "attention: ", shape.heads, " heads of ", shape.head_dim, " cannot share ", shape.kv_heads, " key heads");
    require(shape.window == 0 || (shape.window > 0 && shape.causal), "attention: a window must be positive and causal");
    require(qkv.rows() == examples.rows() && qkv.cols() == shape.fused_cols(), "attention: expected [", examples.rows(),
            ", ", shape.fused_cols(), "], not ", qkv.shape());
    return backend_of("attention", qkv, examples.tensor());
}

}  // namespace detail

template <Backend B>
Tensor<B> attention(const Tensor<B>& qkv, const AttentionShape& shape, const Boundaries<B>& examples,
                    Dropout on_probabilities = {}) {
    using T = typename B::Compute;
    B& backend = detail::check_attention(qkv, shape, examples);
    Tensor<B> y{backend, qkv.shape().with_cols(shape.query_cols())};
    const WideTensor<B> log_totals{backend, {shape.heads, qkv.rows()}};
    const RowMask<B> mask{backend, on_probabilities, qkv.rows()};
    backend.attention(y.write(), log_totals.write(), Qkv<const T>::split(qkv.view(), shape), shape,
                      examples.view(0, mask.view()));
    if (tracked(qkv)) {
        record(y, [&backend, shape, examples, mask, log_totals, d_qkv = Gradient{qkv}, qkv = save(qkv),
                   y = keep(y)](const Tensor<B>& dy) {
            const Tensor<B> input = qkv.get();
            const Tensor<B> gradient = d_qkv.room();
            backend.attention_backward(Qkv<T>::split(gradient.write(), shape), dy.view(), y.get().view(),
                                       log_totals.view(), Qkv<const T>::split(input.view(), shape), shape,
                                       examples.view(0, mask.view()));
            d_qkv.add(gradient);
        });
    }
    return y;
}

/// Attention that continues one example. `cache` has rows of [k | v], of which `past` are filled; the new ones are
/// written after those.
template <Backend B>
Tensor<B> cached_attention(const Tensor<B>& qkv, const AttentionShape& shape, const Boundaries<B>& example,
                           const Tensor<B>& cache, Index past) {
    B& backend = detail::check_attention(qkv, shape, example);
    backend_of("attention", cache, qkv);
    require(!tracked(qkv), "attention: a cache has no gradient; use it within an Inference scope");
    const Index keys = shape.key_cols();
    require(example.count() == 1 && cache.cols() == 2 * keys && past >= 0 && past + qkv.rows() <= cache.rows(),
            "attention: a cache of ", cache.shape(), " cannot take one example of ", qkv.shape(), " after ", past,
            " rows");
    backend.copy(cache.write().row_range(past, qkv.rows()), qkv.view().col_range(shape.query_cols(), 2 * keys));

    Tensor<B> y{backend, qkv.shape().with_cols(shape.query_cols())};
    const WideTensor<B> log_totals{backend, {shape.heads, qkv.rows()}};
    const auto filled = cache.view().row_range(0, past + qkv.rows());
    backend.attention(
        y.write(), log_totals.write(),
        {qkv.view().col_range(0, shape.query_cols()), filled.col_range(0, keys), filled.col_range(keys, keys)}, shape,
        example.view(past));
    return y;
}

}  // namespace graft
