// The CPU backend: threads, host memory, and the kernels of kernels/cpu behind the Backend seam.
#pragma once

#include <algorithm>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include <graft/backend/backend.hpp>
#include <graft/backend/cpu_workspace.hpp>
#include <graft/backend/host_memory.hpp>
#include <graft/backend/thin_products.hpp>
#include <graft/kernels/cpu/activation.hpp>
#include <graft/kernels/cpu/attention.hpp>
#include <graft/kernels/cpu/elementwise.hpp>
#include <graft/kernels/cpu/loss.hpp>
#include <graft/kernels/cpu/norm.hpp>
#include <graft/kernels/cpu/product.hpp>
#include <graft/kernels/cpu/rotary.hpp>
#include <graft/kernels/cpu/update.hpp>
#include <graft/kernels/cpu/weights.hpp>

namespace graft {

inline namespace GRAFT_ISA {

template <std::floating_point T>
class Cpu final : public Runtime {
public:
    using Compute = T;
    using Accum = T;
    using Codec = cpu::Codec<T>;
    using Part = ProjectionPart<Codec, T, T>;

    static constexpr Index loss_chunk_bytes = CpuWorkspace<T>::loss_chunk_bytes;

    explicit Cpu(const CpuOptions& options = {}) : Runtime(host_memory(options.buffer)), workspace_(*this, options) {
        *step_counter() = 0;
    }

    int threads() const { return team().threads; }
    void synchronize() {}

    /// Calls body(first, count) on each thread, for its share of `size` elements. Unlike a kernel, it may fail.
    void for_shares(Index size, const std::invocable<Index, Index> auto& body) {
        const Index tasks = team().tasks_for(size);
        std::pmr::vector<std::exception_ptr> errors(tasks, heap().resource());
        team().run(tasks, [&](Index task, int) {
            const cpu::Range mine = cpu::share(size, task, tasks);
            errors[task] = detail::error_of([&] { body(mine.first, mine.count); });
        });
        for (const std::exception_ptr& error : errors) {
            if (error) std::rethrow_exception(error);
        }
    }

    template <std::semiregular U>
    void copy(View<U> out, Input<U> in) {
        team().for_rows(out.rows, out.cols, [&](Index row) { std::copy_n(in[row], out.cols, out[row]); });
    }
    template <std::semiregular U>
    void upload(View<U> out, Input<U> host) {
        copy(out, host);
    }
    template <std::semiregular U>
    void download(View<U> host, Input<U> in) {
        copy(host, in);
    }

    void zero(View<T> out) { map(kernels::Fill{0}, out); }

    template <class Function, cpu::MapInput<T>... Inputs>
    void map(Function function, View<T> out, Inputs... inputs) {
        cpu::map(team(), function, out, inputs...);
    }

    void sum(T* total, Input<T> values) { *total = cpu::sum<T>(values); }

    void gather(View<T> out, Input<T> table, const Token* ids, Axis axis) {
        cpu::gather(team(), out, table, ids, axis);
    }

    void scatter_add(View<T> table, Input<T> values, const Token* ids, Axis axis) {
        cpu::scatter_add(team(), table, values, ids, axis);
    }

    template <StoragePolicy S, std::floating_point In>
    void encode(typename S::View view, Index group, Index first, Index count, const In* values, float* scales) {
        cpu::encode<S>(team(), view, group, first, count, values, scales);
    }

    template <NestedStorage S>
    void encode_scales(typename S::View view, const float* scales, Index count) {
        cpu::encode_scales<S>(team(), view, scales, count);
    }

    template <StoragePolicy S>
    static Codec codec(std::byte* memory, Index rows, Index cols) {
        return Codec::template of<S>(memory, rows, cols);
    }
    static Codec codec(Input<T> dense) { return Codec{dense}; }

    void decode(View<T> out, const Codec& weight, const Token* ids) { cpu::decode_rows(team(), out, weight, ids); }

    void squared_norms(T* out, const Codec& weight, Axis each) { cpu::squared_norms(team(), out, weight, each); }

    [[gnu::noinline]] void product(View<T> out, Input<T> a, Input<T> b, const ProductOptions& options) {
        const Term term{options.transpose_a ? Strided::transposed(a) : Strided::of(a),
                        Codec{b},
                        options.transpose_b,
                        0,
                        static_cast<T>(options.scale),
                        options.accumulate ? Write::add : Write::replace};
        multiply(out, {&term, 1});
    }

    void product_diagonal(T* out, Input<T> a, Input<T> b) { cpu::product_diagonal(team(), out, a, b); }

    void project(View<T> y, Input<T> x, std::span<const Part> parts) {
        Terms terms{heap().resource(), 2 * parts.size()};
        const Rounded rounded = round_if(std::ranges::any_of(parts, &Part::frozen), x);
        Index col = 0;
        for (const Part& part : parts) {
            terms.add({Strided::of(x), part.weight, true, col, 1, Write::replace,
                       part.frozen ? rounded.values : cpu::Rounded{}});
            if (part.low) terms.add(low_rank_term(part, true, col));
            col += part.weight.rows();
        }
        multiply(y, terms.items());
    }

    void project_back(View<T> dx, Input<T> dy, std::span<const Part> parts) {
        Terms terms{heap().resource(), 2 * parts.size()};
        detail::List<Rounded> rounded{heap().resource(), parts.size()};
        Index col = 0;
        for (const Part& part : parts) {
            const Input<T> own = dy.col_range(col, part.weight.rows());
            terms.add({Strided::of(own), part.weight, false, 0, 1, col == 0 ? Write::replace : Write::add,
                       rounded.add(round_if(part.frozen, own)).values});
            if (part.low && !part.dropout) terms.add(low_rank_term(part, false, 0));
            col += own.cols;
        }
        multiply(dx, terms.items());
        // A mask stands between A and x, so a term with dropout cannot ride in the frozen product.
        for (const Part& part : parts) {
            if (!part.dropout) continue;
            const Ref<Buffer> room = allocate(dx.size() * Index{sizeof(T)});
            const View<T> term{reinterpret_cast<T*>(room->data()), dx.rows, dx.cols, dx.cols};
            product(term, part.low, part.factor, {.scale = part.scale});
            dropout(dx, term, part.dropout, true);
        }
    }

    void reduce_rank(View<T> low, std::span<const RankSide<T, T>> sides) {
        detail::reduce_rank_plainly(*this, low, sides);
    }

    void factor_backward(std::span<const RankSide<T, T>> sides) { detail::factor_backward_plainly(*this, sides); }

    void finish(View<T> out, Input<T> residual, const Affine<T, T>& x) {
        team().for_rows(out.rows, out.cols, [&](Index row) { cpu::finish_row(out, residual, x, row); });
    }

    void finish_backward(const AffineGradient<T, T>& dx, Input<T> dy, const Affine<T, T>& x) {
        cpu::affine_backward(workspace_.for_column_sums(dy.cols), dx, x, [&](Index row) { return dy[row]; });
    }

    void add_norm(View<T> normed, View<T> sum, Input<T> residual, const Affine<T, T>& pending,
                  const NormWeights<T>& norm) {
        cpu::add_norm(team(), normed, sum, residual, pending, norm);
    }

    void add_norm_backward(const NormGradients<T, T>& d, Input<T> sum, const Affine<T, T>& pending,
                           const NormWeights<T>& norm) {
        cpu::add_norm_backward(workspace_.for_column_sums(sum.cols), d, sum, pending, norm);
    }

    void activate(View<T> y, const Affine<T, T>& x, Activation kind) {
        kernels::with_activation(kind, [&]<Activation Kind>() { cpu::activate<Kind>(team(), y, x); });
    }

    void activate_backward(const AffineGradient<T, T>& dx, Input<T> dy, const Affine<T, T>& x, Activation kind) {
        const cpu::Team& team = workspace_.for_column_sums(dx.raw.cols);
        kernels::with_activation(kind, [&]<Activation Kind>() { cpu::activate_backward<Kind>(team, dx, dy, x); });
    }

    void rotary_table(View<T> table, const RowId* rows, const T* frequencies) {
        cpu::rotary_table(team(), table, rows, frequencies);
    }

    void rotary(View<T> y, const Affine<T, T>& x, Input<T> table, Index heads) {
        cpu::rotary(team(), y, x, table, heads);
    }

    void rotary_backward(const AffineGradient<T, T>& dx, Input<T> dy, const Affine<T, T>& x, Input<T> table,
                         Index heads) {
        cpu::rotary_backward(workspace_.for_column_sums(dy.cols), dx, dy, x, table, heads);
    }

    void attention(View<T> out, View<T> log_totals, const Qkv<const T>& in, const AttentionShape& shape,
                   const Sequences& sequences) {
        cpu::attention(workspace_.for_attention(shape), out, log_totals, in, shape, sequences);
    }

    void attention_backward(const Qkv<T>& d, Input<T> d_out, Input<T> out, Input<T> log_totals, const Qkv<const T>& in,
                            const AttentionShape& shape, const Sequences& sequences) {
        const Ref<Buffer> memory = workspace_.attention_partials(shape, out.rows);
        const Index width = 2 * shape.head_dim;
        cpu::attention_backward(workspace_.for_attention(shape), d, d_out, out, log_totals, in, shape, sequences,
                                {reinterpret_cast<T*>(memory->data()), shape.heads * out.rows, width, width});
    }

    void dropout_keys(View<std::uint64_t> keys, std::uint64_t module, const RowId* rows) {
        for (Index row = 0; row < keys.cols; ++row)
            keys.data[row] = kernels::dropout_key(module, *step_counter(), rows, row);
    }

    void dropout(View<T> out, Input<T> in, const RowDropout& rows, bool accumulate) {
        cpu::dropout(team(), out, in, rows.keys, rows.mask, accumulate);
    }

    void cross_entropy(T* losses, View<T> gradient, Input<T> logits, const Token* labels, const T* weight) {
        cpu::cross_entropy(team(), losses, gradient, logits, labels, *weight);
    }

    void begin_update(UpdateState* state, Input<T> gradients, double clip, const Schedule& schedule) {
        state->advance(cpu::sum_of_squares(team(), gradients.data, gradients.size()), clip, schedule);
        ++*step_counter();
    }

    template <UpdateRule Rule>
    void update(const Rule& rule, View<const Segment<T>> segments, T* gradients, View<T> moments,
                const UpdateState* state) {
        cpu::update(team(), rule, segments, gradients, moments, *state);
    }

private:
    using Strided = cpu::Strided<T>;
    using Term = cpu::Term<T>;
    using Terms = detail::List<Term>;
    using Write = cpu::Write;

    struct Rounded {
        Ref<Buffer> memory;
        cpu::Rounded values{};

        template <std::semiregular U>
        View<U> as(Index rows, Index cols) const {
            return {reinterpret_cast<U*>(memory->data()), rows, cols, cols};
        }
    };

    Rounded round_if(bool frozen, Input<T> a) {
        const bool in_bytes = frozen && workspace_.products() == Products::int8;
        Rounded rounded{workspace_.rounded_input(frozen, a.rows, a.cols),
                        {.few_bytes = in_bytes, .few_halves = frozen && workspace_.products() == Products::bf16}};
        if (!rounded.memory) return rounded;
        if constexpr (cpu::ByteDot::available && std::same_as<T, float>) {
            if (in_bytes) {
                const auto groups = rounded.template as<cpu::RowGroup>(a.rows, ceil_div(a.cols, cpu::byte_group));
                cpu::quantize_rows(team(), groups, a);
                rounded.values.bytes = groups;
            }
        }
        if constexpr (cpu::HalfDot::available && std::same_as<T, float>) {
            if (!in_bytes) {
                const auto pairs = rounded.template as<T>(a.rows, cpu::pairs_in(a.cols));
                cpu::round_rows(team(), pairs, a);
                rounded.values.pairs = pairs;
            }
        }
        return rounded;
    }

    static Term low_rank_term(const Part& part, bool transposed, Index col) {
        return {Strided::of(part.low), Codec{part.factor}, transposed, col, static_cast<T>(part.scale), Write::add};
    }

    void multiply(View<T> out, std::span<const Term> terms) { cpu::multiply(workspace_.for_products(), out, terms); }

    const cpu::Team& team() const { return workspace_.team(); }

    CpuWorkspace<T> workspace_;
};

}  // namespace GRAFT_ISA
}  // namespace graft
