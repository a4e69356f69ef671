#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <graft/backend/runtime.hpp>
#include <graft/kernels/common/arguments.hpp>

namespace graft {

/// The size of a matrix, and of each of its elements.
struct DryMatrix {
    Index rows = 0;
    Index cols = 0;
    Index element_bytes = 0;
};

/// One part of a projection.
struct DryPart {
    bool stored_as_compute = false;
    bool frozen = false;
    Index outputs = 0;
    Index rank = 0;
};

/// The workspace of the backend that a Dry one stands for. Each call makes the allocations that the real operation
/// would, and returns those that last only as long as it does.
class DryWorkspace {
public:
    using Held = std::vector<Ref<Buffer>>;

    virtual ~DryWorkspace() = default;

    virtual Held product(DryMatrix out, DryMatrix a, DryMatrix b) = 0;
    virtual Held project(DryMatrix out, DryMatrix in, std::span<const DryPart> parts, bool back) = 0;
    /// `sums` of the kernel's results are sums over the rows.
    virtual Held column_sums(Index rows, Index cols, int sums) = 0;
    virtual Held attention(const AttentionShape& shape, Index rows, bool backward) = 0;
};

/// What a Dry backend needs to know of a real one.
struct DryTarget {
    std::function<std::unique_ptr<DryWorkspace>(Runtime&)> make_workspace;
    Index loss_chunk_bytes = 0;
    /// What a pass over the weights costs before it does any work, in rows of that work. It prices splitting a batch.
    Index pass_overhead_rows = 0;
};

}  // namespace graft
