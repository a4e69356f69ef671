#pragma once

#include <algorithm>
#include <vector>

#include <graft/autograd/tensor.hpp>

namespace graft {

/// The keys and values of the tokens that one example has had so far, as rows of [k | v] for each layer.
/// They are those of the weights at the time: after a step or a change of adapter, start a new cache.
template <Backend B>
class KeyValueCache {
public:
    KeyValueCache() = default;
    // Copies would write their different continuations into the same memory.
    KeyValueCache(const KeyValueCache&) = delete;
    KeyValueCache& operator=(const KeyValueCache&) = delete;
    KeyValueCache(KeyValueCache&&) noexcept = default;
    KeyValueCache& operator=(KeyValueCache&&) noexcept = default;
    ~KeyValueCache() = default;

    Index length() const { return length_; }
    const Tensor<B>& layer(Index index) const { return layers_[index]; }

    /// Makes room for `tokens` more. It doubles, so memory follows what is generated rather than what is allowed.
    void reserve(B& backend, Index layers, Index cols, Index tokens) {
        layers_.resize(layers);
        for (Tensor<B>& filled : layers_) {
            if (filled && length_ + tokens <= filled.rows()) continue;
            Tensor<B> larger{backend, {std::max(2 * length_, round_up(length_ + tokens, 256)), cols}};
            if (length_ > 0) backend.copy(larger.write().row_range(0, length_), filled.view().row_range(0, length_));
            filled = std::move(larger);
        }
    }

    void advance(Index tokens) { length_ += tokens; }

private:
    std::vector<Tensor<B>> layers_;
    Index length_ = 0;
};

}  // namespace graft
