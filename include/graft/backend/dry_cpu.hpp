#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include <graft/backend/cpu_workspace.hpp>
#include <graft/backend/dry_device.hpp>

namespace graft {
inline namespace GRAFT_ISA {

template <std::floating_point T>
class DryCpuWorkspace final : public DryWorkspace {
public:
    DryCpuWorkspace(Runtime& memory, const CpuOptions& options)
        : memory_(memory), use_(memory.memory()), real_(memory, options) {}

    Index product(DryMatrix, DryMatrix, DryMatrix, const ProductOptions&) override {
        real_.for_products();
        return use_.live;
    }

    Index project(DryMatrix out, DryMatrix in, std::span<const DryPart> parts, bool back) override {
        std::vector<Ref<Buffer>> held;
        if (back) {
            for (const DryPart& part : parts)
                held.push_back(real_.rounded_input(part.frozen, in.rows, part.weight.rows));
        } else {
            held.push_back(real_.rounded_input(std::ranges::any_of(parts, &DryPart::frozen), in.rows, in.cols));
        }
        real_.for_products();
        if (std::ranges::any_of(parts, [](const DryPart& part) { return !!part.dropout; })) {
            held.push_back(memory_.allocate(out.rows * out.cols * out.element_bytes));
        }
        return use_.live;
    }

    Index column_sums(Index, Index cols, int, bool) override {
        real_.for_column_sums(cols);
        return use_.live;
    }

    Index attention(const AttentionShape& shape, const Sequences&, Index rows, bool backward) override {
        const Ref<Buffer> partials = backward ? real_.attention_partials(shape, rows) : Ref<Buffer>{};
        real_.for_attention(shape);
        return use_.live;
    }

private:
    Runtime& memory_;
    const MemoryUse& use_;
    CpuWorkspace<T> real_;
};

/// Makes a Dry<T> stand for a Cpu<T> with these options.
template <std::floating_point T = float>
DryTarget dry_cpu(const CpuOptions& options = {}) {
    return {
        .make_workspace = [options](Runtime& memory) { return std::make_unique<DryCpuWorkspace<T>>(memory, options); },
        .loss_chunk_bytes = CpuWorkspace<T>::loss_chunk_bytes,
        .pass_overhead_rows = 32};
}

}  // namespace GRAFT_ISA
}  // namespace graft
