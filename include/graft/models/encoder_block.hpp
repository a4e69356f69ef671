// One block of BERT or ESM-2. The two differ in which side of each branch its norm stands on, and in rotary positions.
#pragma once

#include <optional>
#include <utility>

#include <graft/models/encoder_config.hpp>
#include <graft/models/stream.hpp>
#include <graft/models/weight_source.hpp>
#include <graft/nn/linear.hpp>
#include <graft/ops/activation.hpp>
#include <graft/ops/attention.hpp>
#include <graft/ops/gather.hpp>
#include <graft/ops/rotary.hpp>

namespace graft {

/// What an encoder's blocks need to know about the rows.
template <Backend B>
struct EncoderRows {
    /// The only rows that are read after the last block, which need not finish any other.
    struct Wanted {
        Indices<B> rows;
        Tensor<B, RowId> ids;
    };

    Boundaries<B> examples;
    WideTensor<B> rotations{};  // undefined where positions come from a table
    std::optional<Wanted> wanted{};
};

template <Layer Projection>
class EncoderBlock {
public:
    using Device = typename Projection::Device;
    using B = Device;

    EncoderBlock(const Loader<B>& load, const EncoderConfig& config, typename Projection::StoredAs storage,
                 bool is_last)
        : EncoderBlock(load, config, is_last, [&](std::string_view name, Index outputs, Index inputs) {
              return (load / name).template linear<Projection>(outputs, inputs, true, storage);
          }) {}

    Stream<B> operator()(Stream<B> stream, const EncoderRows<B>& rows) const {
        Normed<B> x = enter(attention_norm, std::move(stream));
        x.normed = attend(std::move(x.normed), rows);
        if (!is_last_ || !rows.wanted) return after_attention(std::move(x));

        const ModeScope scope = with_row_ids(rows.wanted->ids);
        x = {gather(x.sum, rows.wanted->rows), gather(x.normed, rows.wanted->rows)};
        return after_attention(std::move(x));
    }

    void visit(auto&& member) {
        member("attention.self.query", query);
        member("attention.self.key", key);
        member("attention.self.value", value);
        member("attention.output.dense", attention_output);
        member(attention_norm_name(norm_first_), attention_norm);
        member("intermediate.dense", intermediate);
        member("output.dense", output);
        member(mlp_norm_name(norm_first_), mlp_norm);
    }

    Projection query, key, value, attention_output, intermediate, output;
    Norm<B> attention_norm, mlp_norm;

private:
    template <std::invocable<std::string_view, Index, Index> LoadLinear>
    EncoderBlock(const Loader<B>& load, const EncoderConfig& config, bool is_last, LoadLinear load_linear)
        : query(load_linear("attention.self.query", config.hidden, config.hidden)),
          key(load_linear("attention.self.key", config.hidden, config.hidden)),
          value(load_linear("attention.self.value", config.hidden, config.hidden)),
          attention_output(load_linear("attention.output.dense", config.hidden, config.hidden)),
          intermediate(load_linear("intermediate.dense", config.intermediate, config.hidden)),
          output(load_linear("output.dense", config.hidden, config.intermediate)),
          attention_norm(
              (load / attention_norm_name(!config.is_bert())).norm(config.hidden, {config.norm_epsilon, true})),
          mlp_norm((load / mlp_norm_name(!config.is_bert())).norm(config.hidden, {config.norm_epsilon, true})),
          shape_(config.attention()),
          activation_(config.activation),
          on_probabilities_((load / "attention.self").dropout(config.attention_dropout)),
          on_attention_((load / "attention.output").dropout(config.hidden_dropout)),
          on_mlp_((load / "output").dropout(config.hidden_dropout)),
          norm_first_(!config.is_bert()),
          is_last_(is_last) {}

    static std::string_view attention_norm_name(bool first) {
        return first ? "attention.LayerNorm" : "attention.output.LayerNorm";
    }
    static std::string_view mlp_norm_name(bool first) { return first ? "LayerNorm" : "output.LayerNorm"; }

    /// The stream, and what a branch reads of it. Taking it by value lets it go as soon as it has been read.
    Normed<B> enter(const Norm<B>& norm, Stream<B> stream) const {
        const Stream<B> spent = std::move(stream);
        if (norm_first_) return norm(spent.residual, spent.pending);
        const Tensor<B> x = spent.settle();
        return {x, x};
    }

    /// The stream with a branch's result.
    Stream<B> leave(const Norm<B>& norm, const Tensor<B>& residual, const Projected<B>& branch) const {
        return norm_first_ ? Stream<B>{residual, branch} : Stream<B>{norm(residual, branch).normed};
    }

    Tensor<B> attend(Tensor<B> x, const EncoderRows<B>& rows) const {
        x = rows.rotations ? rotary(project(x, query, key, value), rows.rotations, 2 * shape_.heads)
                           : finish(project(x, query, key, value));
        return attention(x, shape_, rows.examples, on_probabilities_);
    }

    /// From here on, no row reads another.
    Stream<B> after_attention(Normed<B> x) const {
        x = enter(mlp_norm, leave(attention_norm, x.sum, dropout(project(x.normed, attention_output), on_attention_)));
        const Tensor<B> inner = activate(project(std::exchange(x.normed, {}), intermediate), activation_);
        return leave(mlp_norm, x.sum, dropout(project(inner, output), on_mlp_));
    }

    AttentionShape shape_;
    Activation activation_;
    Dropout on_probabilities_, on_attention_, on_mlp_;
    bool norm_first_;
    bool is_last_;
};

}  // namespace graft
