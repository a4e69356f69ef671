// Rotary positions: in each head, elements j and j + d/2 turn by the angle position · frequencyⱼ.
#pragma once

#include <graft/ops/projected.hpp>

namespace graft {

/// [cosines | sines] for each row. One table serves every layer.
template <Backend B>
WideTensor<B> rotary_table(const Tensor<B, RowId>& rows, const WideTensor<B>& frequencies) {
    B& backend = backend_of("rotary_table", rows, frequencies);
    require(rows.view().contiguous() && frequencies.shape().rank() == 1,
            "rotary_table: its inputs must be plain lists");
    WideTensor<B> table{backend, {rows.size(), 2 * frequencies.size()}};
    backend.rotary_table(table.write(), rows.view().data, frequencies.view().data);
    return table;
}

/// Turns the first `heads` heads of each row; the columns after them pass through.
template <Backend B>
Tensor<B> rotary(Projected<B> x, const WideTensor<B>& table, Index heads) {
    B& backend = x.checked_backend("rotary");
    backend_of("rotary", table, x.raw);
    require(table.rows() == x.raw.rows() && table.cols() % 2 == 0 && heads >= 0 && heads * table.cols() <= x.raw.cols(),
            "rotary: a table of ", table.shape(), " does not fit ", heads, " heads of ", x.raw.shape());
    const auto angles = keep(table);
    // Where the gain's gradient keeps x, y is rebuilt from it. Otherwise y takes x's place, if x was a temporary.
    const bool keeps_x = tracked(x.gain);
    Tensor<B> y = keeps_x ? Tensor<B>{backend, x.raw.shape()} : reuse(x.raw);
    backend.rotary(y.write(), x.view(), table.view(), heads);
    if (keeps_x) {
        set_recipe(y, [saved = SavedProjected<B>::whole(x), angles, heads] {
            return rotary(saved.get(), angles.get(), heads);
        });
    }
    if (x.is_tracked()) {
        record(y, [&backend, angles, heads, dx = ProjectedGradient{x},
                   x = SavedProjected<B>::for_linear_op(x)](const Tensor<B>& dy) {
            dx.add(reuse(dy), [&](auto out) {
                backend.rotary_backward(out, dy.view(), x.get().view(), angles.get().view(), heads);
            });
        });
    }
    return y;
}

}  // namespace graft
