// y = mask ⊙ x / (1 − p). The mask is never stored: 8 bytes a row give it again.
#pragma once

#include <cstdint>

#include <graft/ops/projected.hpp>

namespace graft {

/// One place in a model that drops. `stream` tells its masks from those of other places; draw it from an Rng.
struct Dropout {
    double probability = 0;
    std::uint64_t stream = 0;
};

/// Says, until the end of the scope, which example and position each row stands for.
template <Backend B>
[[nodiscard]] ModeScope with_row_ids(const Tensor<B, RowId>& ids) {
    require(ids.view().contiguous(), "with_row_ids: the ids must be adjacent");
    const Mode& mode = ids.backend().mode();
    return {ids.backend(), {mode.recording, mode.training, ids.array()}};
}

/// The mask of one place at the present step.
template <Backend B>
class RowMask {
public:
    RowMask(B& backend, Dropout dropout, Index rows) : probability_(dropout.probability) {
        require(probability_ >= 0 && probability_ < 1, "dropout must be at least 0 and below 1, not ", probability_);
        if (probability_ == 0 || !backend.mode().training) return;
        const Tensor<B, RowId> ids{backend, backend.mode().row_ids};
        require(!ids || ids.size() == rows, "dropout: its input has ", rows, " rows, but the batch has ", ids.size());
        keys_ = {backend, {rows}};
        backend.dropout_keys(keys_.write(), dropout.stream, ids.view().data);
    }

    /// Whether anything is dropped.
    explicit operator bool() const { return static_cast<bool>(keys_); }

    Tensor<B> apply(const Tensor<B>& x) const {
        if (!*this) return x.detach();
        Tensor<B> y{x.backend(), x.shape()};
        x.backend().dropout(y.write(), x.view(), view(), false);
        return y;
    }

    RowDropout view() const { return {keys_.view().data, kernels::DropoutMask{*this ? probability_ : 0}}; }

private:
    double probability_;
    Tensor<B, std::uint64_t> keys_;
};

template <Backend B>
Tensor<B> dropout(const Tensor<B>& x, Dropout place) {
    const RowMask<B> mask{x.backend(), place, x.rows()};
    if (!mask) return x;
    Tensor<B> y = mask.apply(x);
    if (tracked(x)) record(y, [dx = Gradient{x}, mask](const Tensor<B>& dy) { dx.add(mask.apply(dy)); });
    return y;
}

/// A projection's result with dropout after it. Its last step stays pending unless something is dropped.
template <Backend B>
Projected<B> dropout(const Projected<B>& x, Dropout place) {
    if (place.probability == 0 || !x.raw.backend().mode().training) return x;
    return {dropout(finish(x), place)};
}

}  // namespace graft
