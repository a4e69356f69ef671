// Planning for a GPU on any machine: this header needs no part of CUDA.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include <graft/backend/cuda_products.hpp>
#include <graft/backend/cuda_provider.hpp>
#include <graft/backend/dry_device.hpp>

namespace graft {

struct DryCudaOptions {
    /// Whether the real backend is given cudnn_attention().
    bool cudnn = false;
    /// As in CudaOptions.
    bool fp8 = false;
};

namespace gpu {

/// Launches nothing, and notes the memory that is live at each product.
template <Value T>
struct DryLauncher {
    struct Codec {
        DryMatrix matrix;

        Index rows() const { return matrix.rows; }
        Index cols() const { return matrix.cols; }
        View<const T> dense() const { return matrix.data != nullptr ? matrix.as<const T>() : View<const T>{}; }
        bool packs() const { return fits_packs(matrix.cols) && fits_packs(matrix.group); }
    };

    void map(const auto&...) const {}
    void decode(const auto&...) const {}
    void project_few_rows(const auto&...) const {}
    void dropout(const auto&...) const {}
    void expand(const auto&...) const {}
    void thin_products(const auto&...) { note(); }
    void norm_growth(const auto&...) { note(); }
    void bound(const auto&...) const {}
    void round_weights(const auto&...) const {}
    void round_rows(const auto&...) const {}
    void multiply(auto, auto, auto, const ProductOptions&, ResultScales) { note(); }
    void note() { most_live = std::max(most_live, use.live); }

    const MemoryUse& use;
    Index most_live = 0;
};

template <Value T>
class DryCudaWorkspace final : public DryWorkspace {
public:
    DryCudaWorkspace(Runtime& memory, const DryCudaOptions& options)
        : memory_(memory),
          has_provider_(options.cudnn && std::same_as<T, bf16>),
          for_blas_(memory.allocate(blas_workspace_bytes)),
          launcher_{memory.memory()},
          products_(memory, launcher_, options.fp8 ? Fp8Use::scaled_by_product : Fp8Use::none) {}

    Index product(DryMatrix out, DryMatrix a, DryMatrix b, const ProductOptions& options) override {
        with_type(out, [&]<Value Out>(View<Out> result) {
            with_type(a, [&]<Value A>(View<A> left) {
                with_type(b, [&]<Value B>(View<B> right) {
                    products_.template multiply<Out, A, B>(result, left, right, options);
                });
            });
        });
        return std::exchange(launcher_.most_live, 0);
    }

    Index project(DryMatrix out, DryMatrix in, std::span<const DryPart> parts, bool back) override {
        std::vector<typename Products<T, DryLauncher<T>>::Part> typed;
        for (const DryPart& part : parts) {
            typed.push_back(
                {{part.weight}, part.low.as<const T>(), part.factor.as<const float>(), 1, part.frozen, part.dropout});
        }
        with_type(out, [&](auto result) { products_.project(result, {in.as<const T>(), in.rounded}, typed, back); });
        return std::exchange(launcher_.most_live, 0);
    }

    Index rounded_bytes(DryMatrix operand) const override { return products_.rounded_bytes(operand.as<const T>()); }

    std::optional<Index> thin_products(std::span<const ThinSide> sides) override {
        if (!products_.thin_products(sides)) return {};
        return std::exchange(launcher_.most_live, 0);
    }

    std::optional<Index> norm_growth(DryMatrix weight, Index rank) override {
        if (!products_.norm_growth(nullptr, {weight}, {.rows = rank}, {}, 1)) return {};
        return std::exchange(launcher_.most_live, 0);
    }

    Index column_sums(Index rows, Index cols, int sums, bool of_norm) override {
        Scratch scratch{memory_};
        if (of_norm) scratch.row_notes<RowNote>(rows);
        for (int i = 0; i < sums; ++i) scratch.partial_sums(rows, cols);
        return live();
    }

    Index attention(const AttentionShape& shape, const Sequences& sequences, Index rows, bool backward) override {
        Scratch scratch{memory_};
        if (has_provider_ && suits_provider(shape, sequences, rows, shape.fused_cols())) {
            // If the provider declines, graft's kernels then need less.
            [[maybe_unused]] const ProviderRoom room{scratch, shape, sequences.count, rows, shape.fused_cols(),
                                                     backward};
        } else if (backward) {
            scratch.array<float>(rows * shape.heads);
        }
        return live();
    }

    Index scatter_add(Index rows) override {
        Scratch scratch{memory_};
        scratch.row_notes<RowNote>(rows);
        return live();
    }

    Index total(DryMatrix values) override {
        Scratch scratch{memory_};
        with_type(values, [&]<Value U>(View<U> typed) { scratch.block_totals<U>(typed); });
        return live();
    }

private:
    using RowNote = std::array<std::byte, row_note_bytes>;

    static void with_type(DryMatrix matrix, auto use) {
        if (matrix.element_bytes == sizeof(float)) return use(matrix.as<float>());
        use(matrix.as<bf16>());
    }

    Index live() const { return memory_.memory().live; }

    Runtime& memory_;
    bool has_provider_;
    Ref<Buffer> for_blas_;
    DryLauncher<T> launcher_;
    Products<T, DryLauncher<T>> products_;
};

}  // namespace gpu

/// Makes a Dry<T> stand for a Cuda<T>.
template <gpu::Value T = bf16>
DryTarget dry_cuda(const DryCudaOptions& options = {}) {
    return {
        .make_workspace =
            [options](Runtime& memory) { return std::make_unique<gpu::DryCudaWorkspace<T>>(memory, options); },
        .loss_chunk_bytes = gpu::loss_chunk_bytes,
        // By its specification, an H100 multiplies about this many rows by a weight in the time that it moves it twice.
        .pass_overhead_rows = 512,
        .offloads = true};
}

}  // namespace graft
