// Results that a frozen product may be the next to read. Where the backend runs such products in fewer bits, the
// kernel that writes the result also leaves a rounded copy, which stays with its buffer until it is taken or outdated.
#pragma once

#include <concepts>
#include <utility>

#include <graft/autograd/tensor.hpp>

namespace graft::detail {

template <Real T>
class RoundedCopy final : public Shared {
public:
    RoundedCopy(View<const T> source, Ref<Buffer> bytes) : source_(source), copy_(std::move(bytes)) {}

    /// Null for a slice or another shape of the same buffer, whose rows are not those that were scaled.
    Ref<Buffer> bytes_for(View<const T> values) const { return values == source_ ? copy_ : Ref<Buffer>{}; }

private:
    View<const T> source_;
    Ref<Buffer> copy_;
};

enum class NextReader { frozen_product, other };

/// Has `kernel` write `result`, and its rounded copy if the backend wants one for such a reader.
template <Backend B, std::invocable<RoundedView<typename B::Compute>> Kernel>
void write_operand(const Tensor<B>& result, NextReader likely, Kernel kernel) {
    using T = typename B::Compute;
    const View<T> values = result.write();
    if constexpr (RoundsOperands<B>) {
        const bool wanted = result && likely == NextReader::frozen_product && !result.exposed();
        if (const Index size = wanted ? result.backend().rounded_bytes(values) : 0; size > 0) {
            const Ref<Buffer> bytes = result.backend().allocate(size);
            kernel({values, bytes->data()});
            // Only now, since `kernel` may call write() on the same buffer.
            result.array().buffer->rounded = result.backend().heap().template make<RoundedCopy<T>>(values, bytes);
            return;
        }
    }
    kernel(values);
}

/// A tensor's values with their rounded copy, if they have one. The copy is freed with this.
template <Backend B>
class TakenOperand {
public:
    using T = typename B::Compute;

    explicit TakenOperand(const Tensor<B>& x) : values_(x.view()) {
        if constexpr (RoundsOperands<B>) {
            const Ref<Shared> copy = std::move(x.array().buffer->rounded);
            // A graph must not read a copy that it does not also write.
            if (copy && x.version() > x.backend().tape().writes_before_capture)
                copy_ = static_cast<const RoundedCopy<T>*>(copy.get())->bytes_for(values_);
        }
    }

    RoundedView<const T> view() const { return {values_, copy_ ? copy_->data() : nullptr}; }

private:
    View<const T> values_;
    Ref<Buffer> copy_;
};

}  // namespace graft::detail
