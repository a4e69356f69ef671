// The memory that the CPU's kernels work in. Cpu uses it, and Dry makes the same requests without using it.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include <graft/backend/runtime.hpp>
#include <graft/kernels/cpu/affine.hpp>
#include <graft/kernels/cpu/attention.hpp>
#include <graft/kernels/cpu/product.hpp>

namespace graft {

/// What the products with frozen weights run in. In bf16 each is accurate to about 0.3%, and in int8 to about 1%.
enum class Products { exact, bf16, int8 };

struct CpuOptions {
    static constexpr int max_threads = 1024;

    /// 0 takes OMP_NUM_THREADS where that is set, and else every core that the process may use.
    int threads = 0;
    Products products = Products::exact;
    /// Memory of the caller's, in which the backend then keeps all its tensors and graphs. It must outlive the backend.
    std::optional<std::span<std::byte>> buffer{};

    int settled_threads() const {
        require(threads >= 0 && threads <= max_threads, "the number of threads must be from 1 to ", max_threads,
                ", not ", threads);
        return threads > 0 ? threads : cpu::available_threads();
    }
};

inline namespace GRAFT_ISA {

/// All kernels share one scratch area for each thread, which so stays in cache.
template <std::floating_point T>
class CpuWorkspace {
public:
    /// The logits held at once: rows enough to repay packing the head's weight.
    static constexpr Index loss_chunk_bytes = Index{24} << 20;

    CpuWorkspace(Runtime& memory, const CpuOptions& options)
        : memory_(memory),
          workers_(options.settled_threads()),
          team_{&workers_, options.settled_threads()},
          products_(options.products) {
        require(products_ == Products::exact || std::same_as<T, float>,
                "products that are not exact are for Cpu<float>");
        require(products_ != Products::int8 || cpu::ByteDot::available,
                "8-bit products need AVX2 or Arm's dot-product instructions, which this processor or this build lacks");
        require(products_ != Products::bf16 || cpu::HalfDot::available,
                "bf16 products on a CPU need AVX512-BF16, which this processor or this build lacks");
        if (products_ == Products::bf16 && !cpu::MatrixUnit::permit()) fail_system("the system refused the use of AMX");
        if (options.buffer) workers_.start();  // which takes a little from the heap
    }

    /// For a kernel that needs no scratch.
    const cpu::Team& team() const { return team_; }

    const cpu::Team& for_products() { return with(cpu::Blocking<T>::scratch_bytes); }
    const cpu::Team& for_column_sums(Index cols) { return with(cpu::column_sum_bytes<T>(cols)); }
    const cpu::Team& for_attention(const AttentionShape& shape) {
        return with(std::max(cpu::QueryPanel<T>::scratch_bytes(shape), cpu::PartialSoftmax<T>::scratch_bytes(shape)));
    }

    Products products() const { return products_; }

    /// Room for the rounded left operand of a product; none if that is exact, or has so few rows that its time goes on
    /// reading the weight.
    Ref<Buffer> rounded_input(bool frozen, Index rows, Index cols) {
        if (!frozen || rows <= cpu::FewRows<T>::one_pass) return {};
        if (products_ == Products::int8)
            return memory_.allocate(rows * ceil_div(cols, cpu::byte_group) * Index{sizeof(cpu::RowGroup)});
        if (products_ == Products::exact || cols < cpu::half_grain) return {};
        return memory_.allocate((rows + cpu::MatrixUnit::size) * cpu::pairs_in(cols) * Index{sizeof(float)});
    }

    /// Each head's own gradients of its keys and values.
    Ref<Buffer> attention_partials(const AttentionShape& shape, Index rows) {
        return memory_.allocate(2 * rows * shape.query_cols() * Index{sizeof(T)});
    }

private:
    const cpu::Team& with(Index bytes_each) {
        if (bytes_each > team_.bytes_each) {
            bytes_each = round_up(bytes_each, Pool::alignment);
            scratch_ = memory_.allocate(bytes_each * team_.threads);
            team_ = {&workers_, team_.threads, scratch_->data(), bytes_each};
        }
        return team_;
    }

    Runtime& memory_;
    cpu::Workers workers_;
    cpu::Team team_;
    Products products_;
    Ref<Buffer> scratch_;
};

}  // namespace GRAFT_ISA
}  // namespace graft
