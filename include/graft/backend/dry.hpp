// A backend that computes nothing. Real models and trainers run on it, through the real allocator, over addresses
// that lead nowhere; what it counts is then what they would use. Every value read from it is zero.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <graft/backend/backend.hpp>
#include <graft/backend/dry_device.hpp>
#include <graft/backend/host_link.hpp>
#include <graft/backend/thin_products.hpp>
#include <graft/quant/dense.hpp>
#include <graft/quant/storage.hpp>

namespace graft {

class ImaginaryChunks : public ChunkSource {
public:
    explicit ImaginaryChunks(bool on_host = true) : on_host_(on_host) {}

    bool on_host() const override { return on_host_; }

    std::byte* acquire(Index bytes) override {
        if (bytes > max_bytes - next_) return nullptr;
        return reinterpret_cast<std::byte*>(std::exchange(next_, next_ + bytes));
    }

    void release(std::byte*) override {}

private:
    static constexpr Index max_bytes = Index{1} << 62;
    Index next_ = Pool::chunk_unit;
    bool on_host_;
};

namespace detail {

class ImaginaryLink final : public HostLink {
public:
    ImaginaryLink() : HostLink(std::make_unique<ImaginaryChunks>()) {}

    void to_host(void*, const void*, Index) override {}
    void to_device(void*, const void*, Index) override {}
    void join() noexcept override {}
};

}  // namespace detail

template <Real T = float>
class Dry final : public Runtime {
public:
    using Compute = T;
    using Accum = std::conditional_t<std::same_as<T, double>, double, float>;

    using Codec = DryMatrix;
    using Part = ProjectionPart<Codec, T, Accum>;

    static constexpr bool holds_values = false;
    const Index loss_chunk_bytes;

    explicit Dry(const DryTarget& target) : Dry(target, std::make_unique<ImaginaryChunks>(!target.offloads)) {}

    Dry(const DryTarget& target, std::unique_ptr<ImaginaryChunks> memory)
        : Runtime(std::move(memory)), loss_chunk_bytes(target.loss_chunk_bytes) {
        account([&] {
            workspace_ = target.make_workspace(*this);
            return Index{0};
        });
    }

    HostLink& host_link() { return host_link_; }

    /// Those of products and attention, two for each multiply-add. The rest is a small share of any real step.
    double flops() const { return flops_; }
    /// The workspace that is kept between operations.
    Index kept_workspace() const { return kept_; }
    /// That, and the most that any one operation has added to it.
    Index peak_workspace() const { return kept_ + most_passing_; }

    template <std::semiregular U>
    void download(View<U> host, Input<U>) {
        for (Index row = 0; row < host.rows; ++row) std::fill_n(host[row], host.cols, U{});
    }

    template <StoragePolicy S>
    static Codec codec(std::byte* memory, Index rows, Index cols) {
        return {std::same_as<S, DenseOf<T>> ? memory : nullptr, rows, cols, cols, 0, S::group(cols)};
    }
    static Codec codec(View<const Accum> dense) {
        return {std::same_as<T, Accum> ? dense.data : nullptr, dense.rows, dense.cols, dense.stride};
    }

    template <class Out, class A, class B>
    void product(View<Out> out, View<A> a, View<B> b, const ProductOptions& options) {
        flops_ += 2.0 * out.size() * (options.transpose_a ? a.rows : a.cols);
        account([&] { return workspace_->product(DryMatrix::of(out), DryMatrix::of(a), DryMatrix::of(b), options); });
    }

    Index rounded_bytes(Input<T> operand) const { return workspace_->rounded_bytes(DryMatrix::of(operand)); }

    template <class Out>
    void project(View<Out> out, const RoundedView<const T>& in, std::span<const Part> parts, bool back = false) {
        std::vector<DryPart> sizes;
        for (const Part& part : parts) {
            flops_ += 2.0 * in.rows * (part.weight.rows * part.weight.cols + part.factor.size() * (part.low ? 1 : 0));
            sizes.push_back(
                {part.weight, DryMatrix::of(part.low), DryMatrix::of(part.factor), part.frozen, part.dropout});
        }
        DryMatrix operand = DryMatrix::of(in);
        operand.rounded = in.rounded;
        account([&] { return workspace_->project(DryMatrix::of(out), operand, sizes, back); });
    }

    template <class Out>
    void project_back(View<Out> dx, const RoundedView<const T>& dy, std::span<const Part> parts) {
        project(dx, dy, parts, true);
    }

    void reduce_rank(View<T> low, std::span<const RankSide<T, Accum>> sides) {
        if (!thin_products(sides)) detail::reduce_rank_plainly(*this, low, sides);
    }

    void factor_backward(std::span<const RankSide<T, Accum>> sides) {
        if (!thin_products(sides)) detail::factor_backward_plainly(*this, sides);
    }

    bool norm_growth(Accum*, const Codec& weight, Input<Accum> a, Input<Accum>, double) {
        return account_if(2.0 * a.size() * weight.rows, [&] { return workspace_->norm_growth(weight, a.rows); });
    }

    void attention(View<T> out, View<Accum>, const Qkv<const T>&, const AttentionShape& shape,
                   const Sequences& sequences) {
        attend(shape, sequences, out.rows, false);
    }

    void attention_backward(const Qkv<T>&, Input<T>, Input<T> out, Input<Accum>, const Qkv<const T>&,
                            const AttentionShape& shape, const Sequences& sequences) {
        attend(shape, sequences, out.rows, true);
    }

    void finish_backward(const AffineGradient<T, Accum>& dx, const auto&...) {
        sum_columns(dx.raw, false, dx.gain, dx.bias);
    }
    void activate_backward(const AffineGradient<T, Accum>& dx, const auto&...) { finish_backward(dx); }
    void rotary_backward(const AffineGradient<T, Accum>& dx, const auto&...) { finish_backward(dx); }
    void add_norm_backward(const NormGradients<T, Accum>& d, const auto&...) {
        sum_columns(d.residual, true, d.pending.gain, d.pending.bias, d.weight, d.bias);
    }

    template <class U>
    void scatter_add(View<U>, Input<U> values, const Token*, Axis) {
        account([&] { return workspace_->scatter_add(values.rows); });
    }

    template <class U>
    void sum(Accum*, View<U> values) {
        account([&] { return workspace_->total(DryMatrix::of(values)); });
    }
    void begin_update(UpdateState*, Input<Accum> gradients, double, const Schedule&) { sum(nullptr, gradients); }

    // The rest take no workspace worth counting.
    void synchronize() {}
    void upload(const auto&...) {}
    void copy(const auto&...) {}
    void zero(const auto&...) {}
    void map(const auto&...) {}
    void gather(const auto&...) {}
    template <StoragePolicy S>
    void encode(const auto&...) {}
    template <NestedStorage S>
    void encode_scales(const auto&...) {}
    void decode(const auto&...) {}
    void squared_norms(const auto&...) {}
    void product_diagonal(const auto&...) {}
    void finish(const auto&...) {}
    void add_norm(View<T>, View<T>, Input<T>, const Affine<T, Accum>&, const NormWeights<Accum>&) {}
    void activate(const auto&...) {}
    void rotary_table(const auto&...) {}
    void rotary(const auto&...) {}
    void dropout_keys(const auto&...) {}
    void dropout(const auto&...) {}
    void cross_entropy(Accum*, View<T>, Input<T>, const Token*, const Accum*) {}
    void update(const auto&...) {}

private:
    void account(std::invocable auto request) {
        const Index before = memory().live;
        const Index most = request();
        kept_ += memory().live - before;
        most_passing_ = std::max(most_passing_, most - memory().live);
    }

    /// Returns whether the real backend has a kernel for the request.
    bool account_if(double flops, std::invocable auto request) {
        std::optional<Index> most;
        account([&] { return (most = request()).value_or(0); });
        if (most) flops_ += flops;
        return most.has_value();
    }

    bool thin_products([[maybe_unused]] std::span<const RankSide<T, Accum>> sides) {
        if constexpr (std::same_as<T, bf16>) {
            double flops = 0;
            for (const RankSide<T, Accum>& side : sides) {
                flops += 2.0 * side.wide.size() * (side.narrowed.cols + (side.gradient ? side.other.cols : 0));
            }
            return account_if(flops, [&] { return workspace_->thin_products(sides); });
        } else {
            return false;
        }
    }

    void sum_columns(View<T> rows, bool of_norm, const auto*... totals) {
        const int sums = ((totals != nullptr ? 1 : 0) + ...);
        account([&] { return workspace_->column_sums(rows.rows, rows.cols, sums, of_norm); });
    }

    // Lengths are in the backend's memory, so every example counts as the longest.
    void attend(const AttentionShape& shape, const Sequences& sequences, Index rows, bool backward) {
        const auto length = static_cast<double>(sequences.longest);
        const double reach = shape.window > 0 ? std::min<double>(shape.window, length) : length;
        const double keys_each = shape.causal ? reach - reach * (reach - 1) / (2 * length) : length;
        flops_ += (backward ? 10.0 : 4.0) * rows * (keys_each + sequences.past) * shape.query_cols();
        account([&] { return workspace_->attention(shape, sequences, rows, backward); });
    }

    std::unique_ptr<DryWorkspace> workspace_;
    detail::ImaginaryLink host_link_;
    double flops_ = 0;
    Index kept_ = 0;
    Index most_passing_ = 0;
};

}  // namespace graft
