#pragma once

#include <algorithm>
#include <memory>

#include <graft/backend/cpu_workspace.hpp>
#include <graft/backend/dry_device.hpp>

namespace graft {
inline namespace GRAFT_ISA {

template <std::floating_point T>
class DryCpuWorkspace final : public DryWorkspace {
public:
    DryCpuWorkspace(Runtime& memory, const CpuOptions& options) : real_(memory, options) {}

    Held product(DryMatrix, DryMatrix, DryMatrix) override {
        real_.for_products();
        return {};
    }

    Held project(DryMatrix, DryMatrix in, std::span<const DryPart> parts, bool back) override {
        Held held;
        if (back) {
            for (const DryPart& part : parts) held.push_back(real_.rounded_input(part.frozen, in.rows, part.outputs));
        } else {
            held.push_back(real_.rounded_input(std::ranges::any_of(parts, &DryPart::frozen), in.rows, in.cols));
        }
        real_.for_products();
        return held;
    }

    Held column_sums(Index, Index cols, int) override {
        real_.for_column_sums(cols);
        return {};
    }

    Held attention(const AttentionShape& shape, Index rows, bool backward) override {
        Held held;
        if (backward) held.push_back(real_.attention_partials(shape, rows));
        real_.for_attention(shape);
        return held;
    }

private:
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
