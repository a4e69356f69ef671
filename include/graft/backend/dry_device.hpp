#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include <graft/backend/runtime.hpp>
#include <graft/kernels/common/arguments.hpp>

namespace graft {

/// A matrix whose type is known only by its size. Its address leads nowhere, but is aligned as the real one is.
struct DryMatrix {
    const void* data = nullptr;
    Index rows = 0;
    Index cols = 0;
    Index stride = 0;
    Index element_bytes = 0;
    Index group = 0;               // of its storage, if it has one
    std::byte* rounded = nullptr;  // as in RoundedView

    template <class T>
    static DryMatrix of(View<T> view) {
        return {view.data, view.rows, view.cols, view.stride, sizeof(T)};
    }

    template <class T>
    View<T> as() const {
        return {static_cast<T*>(const_cast<void*>(data)), rows, cols, stride};
    }
};

/// One part of a projection.
struct DryPart {
    DryMatrix weight;  // with an address only if it is stored in the compute type
    DryMatrix low;
    DryMatrix factor;
    bool frozen = false;
    RowDropout dropout{};
};

/// The workspace of the backend that a Dry one stands for. Each call makes the allocations that the real operation
/// would, and returns the most bytes that were live during it.
class DryWorkspace {
public:
    virtual ~DryWorkspace() = default;

    virtual Index product(DryMatrix out, DryMatrix a, DryMatrix b, const ProductOptions& options) = 0;
    virtual Index project(DryMatrix out, DryMatrix in, std::span<const DryPart> parts, bool back) = 0;
    /// `sums` of the kernel's results are sums over the rows.
    virtual Index column_sums(Index rows, Index cols, int sums, bool of_norm) = 0;
    virtual Index attention(const AttentionShape& shape, const Sequences& sequences, Index rows, bool backward) = 0;
    virtual Index rounded_bytes(DryMatrix /*operand*/) const { return 0; }
    virtual Index scatter_add(Index /*rows*/) { return 0; }
    virtual Index total(DryMatrix /*values*/) { return 0; }

    // These give nothing where the backend has no kernel of its own for them.
    virtual std::optional<Index> thin_products(std::span<const RankSide<bf16, float>> /*sides*/) { return {}; }
    virtual std::optional<Index> norm_growth(DryMatrix /*weight*/, Index /*rank*/) { return {}; }
};

/// What a Dry backend needs to know of a real one.
struct DryTarget {
    std::function<std::unique_ptr<DryWorkspace>(Runtime&)> make_workspace;
    Index loss_chunk_bytes = 0;
    /// What a pass over the weights costs before it does any work, in rows of that work. It prices splitting a batch.
    Index pass_overhead_rows = 0;
    /// Whether it has a HostLink.
    bool offloads = false;
};

}  // namespace graft
