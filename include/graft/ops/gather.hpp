// Picking rows, or columns, by index.
#pragma once

#include <algorithm>
#include <span>

#include <graft/autograd/record.hpp>
#include <graft/core/tokens.hpp>

namespace graft {

/// Token ids, row numbers or labels in a backend's memory. Their range is noted while they are still on the host, so
/// that ops can check it without reading the device.
template <Backend B>
class Indices {
public:
    Indices(B& backend, std::span<const Token> values) : values_(upload(backend, {std::ssize(values), 1}, values)) {
        for (const Token value : values) {
            if (value < 0 && value != ignored_label) fail("an id or label cannot be ", value);
            any_ignored_ = any_ignored_ || value == ignored_label;
            largest_ = std::max(largest_, value);
        }
    }

    Index size() const { return values_.rows(); }
    const Token* data() const { return values_.view().data; }
    const Tensor<B, Token>& tensor() const { return values_; }

    Indices part(Index first, Index count) const {
        Indices result = *this;
        result.values_ = values_.detached_slice(Axis::rows, first, count);
        return result;
    }

    void require_labels_below(Index bound, std::string_view op) const {
        require(largest_ < bound, op, ": ", largest_, " is out of range; the ids end at ", bound - 1);
    }

    void require_ids_below(Index bound, std::string_view op) const {
        require(!any_ignored_, op, ": ", ignored_label, " is a label, not an id");
        require_labels_below(bound, op);
    }

private:
    Tensor<B, Token> values_;
    Token largest_ = -1;
    bool any_ignored_ = false;
};

/// Row i of the result is row ids[i] of the table, or its column ids[i].
template <Backend B, Real T>
Tensor<B, T> gather(const Tensor<B, T>& table, const Indices<B>& ids, Axis axis = Axis::rows) {
    B& backend = backend_of("gather", table, ids.tensor());
    ids.require_ids_below(axis == Axis::rows ? table.rows() : table.cols(), "gather");
    Tensor<B, T> y{backend, {ids.size(), axis == Axis::rows ? table.cols() : table.rows()}};
    backend.gather(y.write(), table.view(), ids.data(), axis);
    if (tracked(table)) {
        record(y, [d_table = Gradient{table}, ids, axis](const Tensor<B, T>& dy) {
            dy.backend().scatter_add(d_table.sum(), dy.view(), ids.data(), axis);
        });
    }
    return y;
}

}  // namespace graft
