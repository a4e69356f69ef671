// The CUDA backend: one stream, device memory, cuBLASLt, and the kernels of kernels/cuda behind the Backend seam.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include <graft/backend/backend.hpp>
#include <graft/backend/cuda_attention.cuh>
#include <graft/backend/cuda_host_link.cuh>
#include <graft/backend/cuda_launcher.cuh>
#include <graft/backend/cuda_staging.cuh>
#include <graft/backend/thin_products.hpp>
#include <graft/core/on_failure.hpp>
#include <graft/kernels/cuda/activation.cuh>
#include <graft/kernels/cuda/attention_backward.cuh>
#include <graft/kernels/cuda/gather.cuh>
#include <graft/kernels/cuda/loss.cuh>
#include <graft/kernels/cuda/norm.cuh>
#include <graft/kernels/cuda/rotary.cuh>
#include <graft/kernels/cuda/update.cuh>

namespace graft {
struct CudaOptions {
    int device = 0;
    /// Such as cudnn_attention(). It serves bf16 only.
    std::shared_ptr<AttentionProvider> attention{};
    /// Whether products time their algorithms. Timings vary, and so then do the last bits between runs.
    bool tune = true;
    /// Runs the products with frozen weights in FP8, which rounds both operands to four significant bits.
    bool fp8 = false;
    /// Whether an FP8 product scales the rows of its result itself where it can, on sm_90, or leaves that to a pass.
    bool fused_scales = true;
    /// A stream of the caller's for all work, in place of one of the backend's own. It must outlive the backend.
    std::optional<cudaStream_t> stream{};
};

template <gpu::Value T>
class CudaGraph;

/// Calls return once their work is queued; only downloads and synchronize() wait. The backend makes its GPU the
/// current one of the thread that creates it, and is used from that thread.
template <gpu::Value T = bf16>
class Cuda final : public Runtime {
public:
    using Compute = T;
    using Accum = float;
    using Codec = gpu::Codec<T>;
    using Part = ProjectionPart<Codec, T, float>;
    using Graph = gpu::Graph;
    using ReadAhead = gpu::ReadAhead;

    static constexpr Index loss_chunk_bytes = gpu::loss_chunk_bytes;

    explicit Cuda(const CudaOptions& options = {}) : Cuda(options, new gpu::DeviceChunks{options.device}) {}
    Cuda(const Cuda&) = delete;
    Cuda& operator=(const Cuda&) = delete;
    ~Cuda() { cudaStreamSynchronize(stream()); }

    /// For kernels of your own, which must run on it.
    cudaStream_t stream() const { return options_.stream ? *options_.stream : own_stream_.get(); }

    /// The caller's stream may be one that cannot be captured, or carry work of others that a graph would take in.
    bool may_capture() const { return !options_.stream; }

    const CudaOptions& options() const { return options_; }
    HostLink& host_link() { return host_link_; }

    std::string name() const { return gpu::describe(options_.device).name; }

    /// The GPU's used memory, with the pool, the context and any other process.
    Index footprint() const {
        std::size_t free = 0;
        std::size_t total = 0;
        gpu::check(cudaMemGetInfo(&free, &total), "measuring memory");
        return static_cast<Index>(total - free);
    }

    Ref<Buffer> allocate(Index bytes) {
        require(phase_ != Phase::replaying,
                "no tensor can be made while a CudaGraph exists, which may write its memory");
        return Runtime::allocate(bytes);
    }

    void synchronize() {
        require(phase_ != Phase::capturing, "a step that is captured cannot download or wait");
        gpu::check(cudaStreamSynchronize(stream()), "running kernels");
    }

    /// Runs `work`, which must not upload, download or offload, and returns its launches. They may be run again only
    /// while the memory that they used is as it was. CudaGraph and Trainer each see to that.
    template <std::invocable Work>
    Graph record(Work work) {
        Graph graph = capture(work);
        OnFailure leave{[this] { enter(Phase::eager); }};
        graph.launch();
        leave.dismiss();
        enter(Phase::eager);
        return graph;
    }

    template <std::semiregular U>
    void copy(View<U> out, Input<U> in) {
        if constexpr (gpu::Value<U>) {
            map(kernels::Identity{}, out, in);
        } else {
            copy_runs(out, in, cudaMemcpyDeviceToDevice);
        }
    }

    template <std::semiregular U>
    void upload(View<U> out, Input<U> host) {
        require(phase_ != Phase::capturing, "a step that is captured cannot upload; do that before each replay");
        for_runs(out, host, [&](auto* to, auto* from, Index bytes) { staging_.upload(to, from, bytes); });
    }

    /// Uploads `size` values piece by piece, reading them straight into pinned memory.
    ReadAhead read_ahead(Index size, ReadAhead::Read read, bool concurrent) {
        require(phase_ != Phase::capturing, "a step that is captured cannot upload");
        return {staging_, size, std::move(read), concurrent};
    }

    template <std::semiregular U>
    void download(View<U> host, Input<U> in) {
        synchronize();
        copy_runs(host, in, cudaMemcpyDeviceToHost);
        synchronize();
    }

    template <gpu::Value U>
    void zero(View<U> out) {
        map(kernels::Fill{0}, out);
    }

    template <class Function, gpu::Value U, gpu::MapInput... Inputs>
    void map(Function function, View<U> out, Inputs... inputs) {
        gpu::map(stream(), function, out, inputs...);
    }

    template <gpu::Value U>
    void sum(float* total, View<U> values) {
        reduce<false>(gpu::as_input(values), gpu::StoreTotal{total});
    }

    template <gpu::Value U>
    void gather(View<U> out, Input<U> table, const Token* ids, Axis axis) {
        gpu::gather(stream(), out, table, ids, axis);
    }

    template <gpu::Value U>
    void scatter_add(View<U> table, Input<U> values, const Token* ids, Axis axis) {
        gpu::scatter_add(stream(), table, values, ids, axis, scratch().template row_notes<gpu::Link>(values.rows));
    }

    template <StoragePolicy S>
    void encode(typename S::View view, Index group, Index first, Index count, const float* values, float* scales) {
        gpu::encode<S>(stream(), view, group, first, count, values, scales);
    }

    template <NestedStorage S>
    void encode_scales(typename S::View view, const float* scales, Index count) {
        gpu::Scratch room = scratch();
        float* const mean = room.array<float>(1);
        reduce<false>(View<const float>{scales, 1, count, count}, gpu::StoreTotal{mean, static_cast<double>(count)});
        gpu::encode_scales<S>(stream(), view, scales, count, mean);
    }

    template <StoragePolicy S>
    static Codec codec(std::byte* memory, Index rows, Index cols) {
        return Codec::template of<S>(memory, rows, cols);
    }
    template <gpu::Value U>
    static Codec codec(View<U> dense) {
        return Codec::of(gpu::as_input(dense));
    }

    template <gpu::Value U>
    void decode(View<U> out, const Codec& weight, const Token* ids) {
        weight.decode(stream(), out, ids);
    }

    void squared_norms(float* out, const Codec& weight, Axis each) { weight.squared_norms(stream(), out, each); }

    template <gpu::Value Out, gpu::Value A, gpu::Value B>
    void product(View<Out> out, View<A> a, View<B> b, const ProductOptions& options) {
        products_.multiply(out, gpu::as_input(a), gpu::as_input(b), options);
    }

    void product_diagonal(float* out, Input<float> a, Input<float> b) { gpu::product_diagonal(stream(), out, a, b); }

    Index rounded_bytes(Input<T> operand) const { return products_.rounded_bytes(operand); }

    template <gpu::Value Out>
    void project(View<Out> y, const RoundedView<const T>& x, std::span<const Part> parts) {
        products_.project(y, x, parts, false);
    }

    template <gpu::Value Out>
    void project_back(View<Out> dx, const RoundedView<const T>& dy, std::span<const Part> parts) {
        products_.project(dx, dy, parts, true);
    }

    void reduce_rank(View<T> low, std::span<const RankSide<T, float>> sides) {
        if (!thin_products(sides)) detail::reduce_rank_plainly(*this, low, sides);
    }

    void factor_backward(std::span<const RankSide<T, float>> sides) {
        if (!thin_products(sides)) detail::factor_backward_plainly(*this, sides);
    }

    bool norm_growth(float* out, const Codec& weight, Input<float> a, Input<float> b, double scale) {
        return products_.norm_growth(out, weight, a, b, scale);
    }

    void finish(View<T> out, Input<T> residual, const Affine<T, float>& x) { gpu::finish(stream(), out, residual, x); }

    void finish_backward(const AffineGradient<T, float>& dx, Input<T> dy, const Affine<T, float>& x) {
        gpu::finish_backward(stream(), dx, dy, x, SumRoom{scratch()});
    }

    void add_norm(const RoundedView<T>& normed, View<T> sum, Input<T> residual, const Affine<T, float>& pending,
                  const NormWeights<float>& norm) {
        gpu::add_norm(stream(), normed, sum, residual, pending, norm);
    }

    void add_norm_backward(const NormGradients<T, float>& d, Input<T> sum, const Affine<T, float>& pending,
                           const NormWeights<float>& norm) {
        gpu::add_norm_backward(stream(), d, sum, pending, norm, scratch().template row_notes<gpu::RowTerms>(sum.rows),
                               SumRoom{scratch()});
    }

    void activate(const RoundedView<T>& y, const Affine<T, float>& x, Activation kind) {
        kernels::with_activation(kind, [&]<Activation Kind>() { gpu::activate<Kind>(stream(), y, x); });
    }

    void activate_backward(const AffineGradient<T, float>& dx, Input<T> dy, const Affine<T, float>& x,
                           Activation kind) {
        kernels::with_activation(
            kind, [&]<Activation Kind>() { gpu::activate_backward<Kind>(stream(), dx, dy, x, SumRoom{scratch()}); });
    }

    void rotary_table(View<float> table, const RowId* rows, const float* frequencies) {
        gpu::rotary_table(stream(), table, rows, frequencies);
    }

    void rotary(View<T> y, const Affine<T, float>& x, Input<float> table, Index heads) {
        gpu::rotary(stream(), y, x, table, heads);
    }

    void rotary_backward(const AffineGradient<T, float>& dx, Input<T> dy, const Affine<T, float>& x, Input<float> table,
                         Index heads) {
        gpu::rotary_backward(stream(), dx, dy, x, table, heads, SumRoom{scratch()});
    }

    void attention(View<T> out, View<float> log_totals, const Qkv<const T>& in, const AttentionShape& shape,
                   const Sequences& sequences) {
        if (provide({}, {}, out, log_totals.data, in, shape, sequences)) return;
        gpu::attention(stream(), out, log_totals.data, in, shape, sequences);
    }

    void attention_backward(const Qkv<T>& d, Input<T> d_out, Input<T> out, Input<float> log_totals,
                            const Qkv<const T>& in, const AttentionShape& shape, const Sequences& sequences) {
        if (provide(d, d_out, out, log_totals.data, in, shape, sequences)) return;
        gpu::attention_backward(stream(), d, d_out, out, log_totals.data, in, shape, sequences,
                                scratch().template array<float>(log_totals.size()));
    }

    void dropout_keys(View<std::uint64_t> keys, std::uint64_t place, const RowId* rows) {
        gpu::dropout_keys(stream(), keys, place, step_counter(), rows);
    }

    void dropout(View<T> out, Input<T> in, const RowDropout& rows, bool accumulate) {
        gpu::dropout(stream(), out, in, rows, accumulate);
    }

    void cross_entropy(float* losses, View<T> gradient, Input<T> logits, const Token* labels, const float* weight) {
        gpu::cross_entropy(stream(), losses, gradient, logits, labels, weight);
    }

    void begin_update(UpdateState* state, Input<float> gradients, double clip, const Schedule& schedule) {
        reduce<true>(gradients, gpu::BeginUpdate{state, step_counter(), clip, schedule});
    }

    template <UpdateRule Rule>
    void update(const Rule& rule, View<const Segment<float>> segments, float* gradients, View<float> moments,
                const UpdateState* state) {
        gpu::update(stream(), rule, segments, gradients, moments, state);
    }

private:
    friend CudaGraph<T>;

    enum class Phase { eager, capturing, replaying };

    Cuda(const CudaOptions& options, gpu::DeviceChunks* chunks)
        : Runtime(std::unique_ptr<ChunkSource>{chunks}),
          options_(options),
          chunks_(*chunks),
          own_stream_(options.stream ? nullptr : gpu::make_stream()),
          staging_(stream()),
          host_link_(stream()),
          launcher_{stream(), {*this, stream(), options.tune}},
          products_(*this, launcher_, fp8_use(options)) {
        gpu::check(cudaMemsetAsync(step_counter(), 0, sizeof(std::uint64_t), stream()), "clearing memory");
    }

    static gpu::Fp8Use fp8_use(const CudaOptions& options) {
        if (!options.fp8) return gpu::Fp8Use::none;
        const cudaDeviceProp device = gpu::describe(options.device);
        if (const auto problem = gpu::older_than(device, 89, "FP8")) fail(*problem);
        return options.fused_scales && device.major == 9 ? gpu::Fp8Use::scaled_by_product : gpu::Fp8Use::scaled_after;
    }

    /// Runs nothing, and leaves the backend replaying.
    template <std::invocable Work>
    Graph capture(Work& work) {
        // Relaxed, since the pool may have to grow.
        gpu::check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed), "starting a capture");
        enter(Phase::capturing);
        tape().writes_before_capture = tape().writes;
        OnFailure leave{[this] { enter(Phase::eager); }};
        OnFailure finish{[this] { Graph::run_unfinished(stream()); }};
        work();
        finish.dismiss();
        Graph graph{stream()};
        leave.dismiss();
        enter(Phase::replaying);
        return graph;
    }

    void enter(Phase phase) {
        phase_ = phase;
        chunks_.keep_released(phase != Phase::eager);
    }

    /// As an argument, it lasts until the call returns.
    gpu::Scratch scratch() { return gpu::Scratch{*this}; }

    struct SumRoom {
        gpu::Scratch room;

        gpu::ColumnSums operator()(float* totals, const gpu::Walk& walk, Index cols) {
            if (totals == nullptr) return {};
            return {totals, room.partial_sums(walk.rows(), cols).row_range(0, walk.strips())};
        }
    };

    /// Calls move(to, from, bytes) for each run without gaps.
    template <std::semiregular U>
    static void for_runs(View<U> out, View<const U> in, auto move) {
        if (out.size() == 0) return;
        const bool whole = out.contiguous() && in.contiguous();
        for (Index row = 0; row < (whole ? 1 : out.rows); ++row) {
            move(reinterpret_cast<std::byte*>(out[row]), reinterpret_cast<const std::byte*>(in[row]),
                 (whole ? out.size() : out.cols) * Index{sizeof(U)});
        }
    }

    template <std::semiregular U>
    void copy_runs(View<U> out, View<const U> in, cudaMemcpyKind direction) {
        for_runs(out, in, [&](auto* to, auto* from, Index bytes) {
            gpu::check(cudaMemcpyAsync(to, from, bytes, direction, stream()), "copying");
        });
    }

    template <bool Squares, gpu::Value U, class Use>
    void reduce(View<const U> values, Use use) {
        gpu::total<Squares>(stream(), values, scratch().block_totals(values), use);
    }

    bool thin_products([[maybe_unused]] std::span<const RankSide<T, float>> sides) {
        if constexpr (std::same_as<T, bf16>) {
            return products_.thin_products(sides);
        } else {
            return false;
        }
    }

    bool provide(const Qkv<T>& d, Input<T> d_out, Input<T> out, const float* log_totals, const Qkv<const T>& in,
                 const AttentionShape& shape, const Sequences& sequences) {
        if constexpr (std::same_as<T, bf16>) {
            return options_.attention &&
                   gpu::offer(*options_.attention, *this,
                              {stream(), shape, sequences.longest, {}, in, out, log_totals, d_out, d}, sequences);
        } else {
            return false;
        }
    }

    CudaOptions options_;
    gpu::DeviceChunks& chunks_;
    gpu::Owned<cudaStream_t, cudaStreamDestroy> own_stream_;
    gpu::Staging staging_;
    gpu::CopyStream host_link_;
    gpu::ProductLauncher<T> launcher_;
    gpu::Products<T, gpu::ProductLauncher<T>> products_;
    Phase phase_ = Phase::eager;
};

}  // namespace graft
