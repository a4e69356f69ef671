// One block of a Llama-style decoder. Members bear the names that transformers gives them.
#pragma once

#include <graft/models/decoder_config.hpp>
#include <graft/models/stream.hpp>
#include <graft/models/weight_source.hpp>
#include <graft/nn/linear.hpp>
#include <graft/nn/norm.hpp>
#include <graft/ops/activation.hpp>
#include <graft/ops/attention.hpp>
#include <graft/ops/rotary.hpp>

namespace graft {

/// What attention needs to know about the rows.
template <Backend B>
struct Positions {
    Boundaries<B> examples;
    WideTensor<B> rotations;
    Tensor<B> cache{};  // this layer's, when generating
    Index past = 0;
};

template <Backend B>
Norm<B> load_norm(const Loader<B>& load, const DecoderConfig& config) {
    return {load.vector("weight", config.hidden), {}, {config.norm_epsilon}};
}

template <Layer Projection>
struct DecoderBlock {
    using Device = typename Projection::Device;
    using B = Device;

    DecoderBlock(const Loader<B>& load, const DecoderConfig& config, typename Projection::StoredAs storage)
        : DecoderBlock(load, config, [&](std::string_view name, Index outputs, Index inputs) {
              const bool has_bias = name.starts_with("mlp") ? config.mlp_bias : config.attention_bias;
              return (load / name).template linear<Projection>(outputs, inputs, has_bias, storage);
          }) {}

    Stream<B> operator()(Stream<B> stream, const Positions<B>& positions) const {
        Normed<B> x = input_layernorm(stream.residual, stream.pending);
        stream = {};  // each value is let go as soon as it has been read
        x = post_attention_layernorm(x.sum, project(attend(std::move(x.normed), positions), o_proj));
        const Tensor<B> inner = gated(project(std::exchange(x.normed, {}), gate_proj, up_proj), activation);
        return {x.sum, project(inner, down_proj)};
    }

    void visit(auto&& member) {
        member("input_layernorm", input_layernorm);
        member("self_attn.q_proj", q_proj);
        member("self_attn.k_proj", k_proj);
        member("self_attn.v_proj", v_proj);
        member("self_attn.o_proj", o_proj);
        member("post_attention_layernorm", post_attention_layernorm);
        member("mlp.gate_proj", gate_proj);
        member("mlp.up_proj", up_proj);
        member("mlp.down_proj", down_proj);
    }

    AttentionShape shape;
    Activation activation;
    Norm<B> input_layernorm;
    Projection q_proj, k_proj, v_proj, o_proj;
    Norm<B> post_attention_layernorm;
    Projection gate_proj, up_proj, down_proj;

private:
    template <std::invocable<std::string_view, Index, Index> LoadLinear>
    DecoderBlock(const Loader<B>& load, const DecoderConfig& config, LoadLinear load_linear)
        : shape(config.attention()),
          activation(config.activation),
          input_layernorm(load_norm(load / "input_layernorm", config)),
          q_proj(load_linear("self_attn.q_proj", shape.query_cols(), config.hidden)),
          k_proj(load_linear("self_attn.k_proj", shape.key_cols(), config.hidden)),
          v_proj(load_linear("self_attn.v_proj", shape.key_cols(), config.hidden)),
          o_proj(load_linear("self_attn.o_proj", config.hidden, shape.query_cols())),
          post_attention_layernorm(load_norm(load / "post_attention_layernorm", config)),
          gate_proj(load_linear("mlp.gate_proj", config.intermediate, config.hidden)),
          up_proj(load_linear("mlp.up_proj", config.intermediate, config.hidden)),
          down_proj(load_linear("mlp.down_proj", config.hidden, config.intermediate)) {}

    Tensor<B> attend(Tensor<B> x, const Positions<B>& positions) const {
        x = rotary(project(x, q_proj, k_proj, v_proj), positions.rotations, shape.heads + shape.kv_heads);
        if (positions.cache) return cached_attention(x, shape, positions.examples, positions.cache, positions.past);
        return attention(x, shape, positions.examples);
    }
};

}  // namespace graft
