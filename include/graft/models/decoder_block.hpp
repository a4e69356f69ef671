// One block of a decoder.
#pragma once

#include <optional>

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
    WideTensor<B> rotations;  // undefined where positions are learned
    Tensor<B> cache{};        // this layer's, when generating
    Index past = 0;
};

/// Members bear Llama's names. GPT-2's fused projection is q_proj, and it has no k_proj, v_proj or gate_proj.
template <Layer Projection>
struct DecoderBlock {
    using Device = typename Projection::Device;
    using B = Device;

    DecoderBlock(const Loader<B>& load, const DecoderConfig& config, Index index, typename Projection::StoredAs storage)
        : DecoderBlock(load, config, index, [&](std::string_view name, Index outputs, Index inputs) {
              return (load / name).template linear<Projection>(outputs, inputs, config.has_bias(name), storage);
          }) {}

    Stream<B> operator()(Stream<B> stream, const Positions<B>& positions) const {
        Normed<B> x = input_layernorm(stream.residual, stream.pending);
        stream = {};  // each value is let go as soon as it has been read
        x = post_attention_layernorm(x.sum,
                                     dropout(project(attend(std::move(x.normed), positions), o_proj), after_attention));
        const Tensor<B> inner = gate_proj ? gated(project(std::exchange(x.normed, {}), *gate_proj, up_proj), activation)
                                          : activate(project(std::exchange(x.normed, {}), up_proj), activation);
        return {x.sum, dropout(project(inner, down_proj), after_mlp)};
    }

    void visit(auto&& member) {
        member(names->first_norm, input_layernorm);
        member(names->query, q_proj);
        member(names->key, k_proj);
        member(names->value, v_proj);
        member(names->output, o_proj);
        member(names->query_norm, q_norm);
        member(names->key_norm, k_norm);
        member(names->second_norm, post_attention_layernorm);
        member(names->gate, gate_proj);
        member(names->up, up_proj);
        member(names->down, down_proj);
    }

    const DecoderNames* names;
    AttentionShape shape;
    Activation activation;
    Dropout on_probabilities, after_attention, after_mlp;
    Norm<B> input_layernorm;
    Projection q_proj;
    std::optional<Projection> k_proj, v_proj;
    Projection o_proj;
    std::optional<Norm<B>> q_norm, k_norm;
    Norm<B> post_attention_layernorm;
    std::optional<Projection> gate_proj;
    Projection up_proj, down_proj;

private:
    template <std::invocable<std::string_view, Index, Index> LoadLinear>
    DecoderBlock(const Loader<B>& load, const DecoderConfig& config, Index index, LoadLinear load_linear)
        : names(&config.names()),
          shape(config.attention(index)),
          activation(config.activation),
          on_probabilities((load / names->query).dropout(config.attention_dropout)),
          after_attention((load / names->output).dropout(config.residual_dropout)),
          after_mlp((load / names->down).dropout(config.residual_dropout)),
          input_layernorm((load / names->first_norm).norm(config.hidden, config.norm())),
          q_proj(load_linear(names->query, config.is_gpt2() ? shape.fused_cols() : shape.query_cols(), config.hidden)),
          o_proj(load_linear(names->output, config.hidden, shape.query_cols())),
          post_attention_layernorm((load / names->second_norm).norm(config.hidden, config.norm())),
          gate_proj(config.is_gpt2() ? std::nullopt
                                     : std::optional{load_linear(names->gate, config.intermediate, config.hidden)}),
          up_proj(load_linear(names->up, config.intermediate, config.hidden)),
          down_proj(load_linear(names->down, config.hidden, config.intermediate)) {
        if (config.is_gpt2()) return;
        k_proj = load_linear(names->key, shape.key_cols(), config.hidden);
        v_proj = load_linear(names->value, shape.key_cols(), config.hidden);
        if (!config.head_norms) return;
        q_norm = (load / names->query_norm).norm(shape.head_dim, config.norm());
        k_norm = (load / names->key_norm).norm(shape.head_dim, config.norm());
    }

    Tensor<B> attend(Tensor<B> x, const Positions<B>& positions) const {
        x = k_proj && v_proj ? rotary(normalize_heads(project(x, q_proj, *k_proj, *v_proj)), positions.rotations,
                                      shape.heads + shape.kv_heads)
                             : q_proj(x);
        if (positions.cache) return cached_attention(x, shape, positions.examples, positions.cache, positions.past);
        return attention(x, shape, positions.examples, on_probabilities);
    }

    Projected<B> normalize_heads(Projected<B> qkv) const {
        if (!q_norm || !k_norm) return qkv;
        const Tensor<B> x = finish(std::exchange(qkv, {}));
        const auto by_head = [&](const Norm<B>& norm, Index first, Index cols) {
            const Shape heads{x.rows() * cols / shape.head_dim, shape.head_dim};
            return reshape(norm(reshape(slice(x, Axis::cols, first, cols), heads)), x.shape().with_cols(cols));
        };
        const Index queries = shape.query_cols();
        const Index keys = shape.key_cols();
        return {concat(by_head(*q_norm, 0, queries), by_head(*k_norm, queries, keys),
                       slice(x, Axis::cols, queries + keys, keys))};
    }
};

}  // namespace graft
