// cuDNN's fused attention. It is graft's one source file, because cuDNN's front end takes a minute to compile.
#include <compare>
#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>

#include <cudnn_frontend.h>

#include <graft/backend/cuda_provider.hpp>

namespace graft {
namespace {

namespace fe = cudnn_frontend;
using Graph = fe::graph::Graph;
using GraphTensor = std::shared_ptr<fe::graph::Tensor_attributes>;

void check(cudnnStatus_t status, std::string_view doing) {
    if (status != CUDNN_STATUS_SUCCESS) fail_system("cuDNN failed while ", doing, ": ", cudnnGetErrorString(status));
}

void check(fe::error_t status, std::string_view doing) {
    if (status.is_bad()) fail_system("cuDNN failed while ", doing, ": ", status.get_message());
}

/// The names that a graph knows its tensors by.
enum Id : std::int64_t { q = 1, k, v, out, statistics, d_out, dq, dk, dv, query_lengths, key_lengths, offsets };

/// A tensor's ragged offsets are a tensor too.
constexpr std::int64_t offsets_of(Id id) { return std::int64_t{offsets} + id; }

/// All that a plan depends on.
struct PlanKey {
    Index heads, kv_heads, head_dim, window, slots, longest, tokens, qkv_stride, out_stride, key_gradient_stride;
    double scale;
    bool causal, backward;

    explicit PlanKey(const FusedAttention& call)
        : heads(call.shape.heads),
          kv_heads(call.shape.kv_heads),
          head_dim(call.shape.head_dim),
          window(call.shape.window < call.longest ? call.shape.window : 0),
          slots(call.layout.slots),
          longest(FusedAttention::rounded(call.longest)),
          tokens(call.d_out ? FusedAttention::rounded(call.out.rows) : 0),
          qkv_stride(call.qkv.q.stride),
          out_stride(call.out.stride),
          key_gradient_stride(call.key_gradient_stride()),
          scale(call.shape.scale),
          causal(call.shape.causal),
          backward(call.d_out) {}

    auto operator<=>(const PlanKey&) const = default;
};

class GraphBuilder {
public:
    explicit GraphBuilder(const PlanKey& key) : key_(key) {
        graph_->set_io_data_type(fe::DataType_t::BFLOAT16)
            .set_intermediate_data_type(fe::DataType_t::FLOAT)
            .set_compute_data_type(fe::DataType_t::FLOAT);
    }

    std::unique_ptr<Graph> build() && {
        if (key_.backward) {
            auto options = common_options<fe::graph::SDPA_backward_attributes>();
            options.set_max_total_seq_len_q(key_.tokens).set_max_total_seq_len_kv(key_.tokens);
            const auto gradients = graph_->sdpa_backward(input(q), input(k), input(v), input(out), input(d_out),
                                                         input(statistics), options);
            describe(gradients[0], dq)->set_output(true);
            describe(gradients[1], dk)->set_output(true);
            describe(gradients[2], dv)->set_output(true);
        } else {
            auto options = common_options<fe::graph::SDPA_attributes>();
            const auto results = graph_->sdpa(input(q), input(k), input(v), options.set_generate_stats(true));
            describe(results[0], out)->set_output(true);
            describe(results[1], statistics)->set_output(true);
        }
        return std::move(graph_);
    }

private:
    template <class Options>
    Options common_options() {
        Options options;
        options.set_attn_scale(static_cast<float>(key_.scale))
            .set_padding_mask(true)
            .set_seq_len_q(integers(query_lengths, key_.slots))
            .set_seq_len_kv(integers(key_lengths, key_.slots));
        if (key_.causal) options.set_causal_mask(true);
        if (key_.window > 0) options.set_diagonal_band_left_bound(static_cast<int>(key_.window));
        return options;
    }

    GraphTensor named(std::int64_t id) { return graph_->tensor(fe::graph::Tensor_attributes().set_name(message(id))); }

    GraphTensor integers(std::int64_t id, Index count) {
        GraphTensor tensor = named(id);
        tensor->set_uid(id).set_dim({count, 1, 1, 1}).set_stride({1, 1, 1, 1}).set_data_type(fe::DataType_t::INT32);
        return tensor;
    }

    GraphTensor input(Id id) { return describe(named(id), id); }

    Index stride_of(Id id) const {
        if (id == statistics) return key_.heads;
        if (id == dk || id == dv) return key_.key_gradient_stride;
        return id == out || id == d_out ? key_.out_stride : key_.qkv_stride;
    }

    /// Rows of heads side by side, read where they lie.
    GraphTensor describe(GraphTensor tensor, Id id) {
        const Index heads = id == k || id == v || id == dk || id == dv ? key_.kv_heads : key_.heads;
        const Index dim = id == statistics ? 1 : key_.head_dim;
        const Index row = stride_of(id);
        tensor->set_uid(id)
            .set_dim({key_.slots, heads, key_.longest, dim})
            .set_stride({key_.longest * row, dim, row, 1})
            .set_data_type(id == statistics ? fe::DataType_t::FLOAT : fe::DataType_t::BFLOAT16)
            .set_ragged_offset(integers(offsets_of(id), key_.slots + 1));
        return tensor;
    }

    PlanKey key_;
    std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
};

std::unordered_map<std::int64_t, void*> addresses(const FusedAttention& call) {
    const RaggedLayout& layout = call.layout;
    std::unordered_map<std::int64_t, void*> all{{query_lengths, layout.lengths}, {key_lengths, layout.lengths}};
    const auto add = [&](Id id, const void* data, std::int32_t* starts) {
        if (data == nullptr) return;
        all[id] = const_cast<void*>(data);
        all[offsets_of(id)] = starts;
    };
    add(q, call.qkv.q.data, layout.qkv_offsets);
    add(k, call.qkv.k.data, layout.qkv_offsets);
    add(v, call.qkv.v.data, layout.qkv_offsets);
    add(out, call.out.data, layout.out_offsets);
    add(statistics, call.log_totals, layout.statistic_offsets);
    add(d_out, call.d_out.data, layout.out_offsets);
    add(dq, call.d_qkv.q.data, layout.qkv_offsets);
    add(dk, call.d_qkv.k.data, layout.key_gradient_offsets);
    add(dv, call.d_qkv.v.data, layout.key_gradient_offsets);
    return all;
}

class CudnnAttention final : public AttentionProvider {
public:
    bool run(const FusedAttention& call) override {
        if (!handle_) {  // not before, since only now is a GPU known to be current
            cudnnHandle_t handle = nullptr;
            check(cudnnCreate(&handle), "starting");
            handle_.reset(handle);
        }
        check(cudnnSetStream(handle_.get(), call.stream), "taking the stream");
        const PlanKey key{call};
        if (!plans_.contains(key)) plans_.emplace(key, plan(key));
        const Graph* const graph = plans_.at(key).get();
        if (graph == nullptr) return false;

        std::int64_t bytes = 0;
        check(graph->get_workspace_size(bytes), "sizing its workspace");
        if (bytes > std::ssize(call.workspace)) return false;
        auto tensors = addresses(call);
        check(graph->execute(handle_.get(), tensors, call.workspace.data()), "running attention");
        return true;
    }

private:
    /// Null where cuDNN has no kernel.
    std::unique_ptr<Graph> plan(const PlanKey& key) const {
        // Some GPUs cannot read ragged statistics backward. There, cuDNN is not trusted to write them either.
        PlanKey backward = key;
        backward.backward = true;
        backward.tokens = key.longest;
        fe::error_t status = GraphBuilder{backward}.build()->validate();
        std::unique_ptr<Graph> graph = GraphBuilder{key}.build();
        if (status.is_good()) status = graph->build(handle_.get(), {fe::HeurMode_t::A});
        if (status.get_code() == fe::error_code_t::GRAPH_NOT_SUPPORTED ||
            status.get_code() == fe::error_code_t::HEURISTIC_QUERY_FAILED ||
            status.get_code() == fe::error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED) {
            return nullptr;
        }
        check(status, "planning attention");
        return graph;
    }

    std::unique_ptr<cudnnContext, decltype(&cudnnDestroy)> handle_{nullptr, cudnnDestroy};
    std::map<PlanKey, std::unique_ptr<Graph>> plans_;
};

}  // namespace

std::shared_ptr<AttentionProvider> cudnn_attention() { return std::make_shared<CudnnAttention>(); }

}  // namespace graft
