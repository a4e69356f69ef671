// BERT or ESM-2 with a head that classifies whole examples, over any projection layer.
#pragma once

#include <optional>
#include <string_view>

#include <graft/models/encoder_backbone.hpp>
#include <graft/models/encoder_head.hpp>
#include <graft/models/transfer.hpp>
#include <graft/ops/cross_entropy.hpp>

namespace graft {

template <Layer Projection, class Embed = Embedding<Dense, typename Projection::Device>>
class Encoder {
public:
    using Device = typename Projection::Device;
    using B = Device;
    using Config = EncoderConfig;
    using StoredAs = typename Projection::StoredAs;
    static constexpr std::string_view root{};

    /// `storage` is that of the projections, and matters only where it is an AnyStorage.
    Encoder(B& backend, const EncoderConfig& config, WeightSource& source, StoredAs storage = {})
        : Encoder(backend, config, source, storage, RandomWeights{source.seed(), config.initial_deviation}) {}

    B& backend() const { return backbone.backend(); }
    StoredAs storage() const { return backbone.storage(); }
    const Classes& classes() const { return classifier.classes(); }

    /// With the classes that the model has now, which loading an adapter changes.
    EncoderConfig config() const {
        EncoderConfig result = backbone.config();
        result.classes = classes();
        return result;
    }

    /// examples × classes
    Tensor<B> class_logits(const Batch& batch) const { return class_logits(backbone.prepare(batch)); }

    Tensor<B> class_logits(const EncoderBatch<B>& batch) const {
        Tensor<B> x = backbone.pooled(batch, classes().pooling);
        const ModeScope scope = with_row_ids(batch.first_ids);
        if (pooler) x = activate(project(x, *pooler), Activation::tanh);
        return classifier(std::move(x));
    }

    /// The mean loss of the batch's examples.
    WideTensor<B> loss(const Batch& batch) const { return loss(batch, batch.targets()); }

    /// This batch's share of the mean loss of a step that has `step_targets` examples in all its batches.
    WideTensor<B> loss(const Batch& batch, Index step_targets) const {
        require(batch.target_kind() == TargetKind::classes && batch.targets() == batch.examples(),
                "loss: a classifier needs a class label on every example");
        require(step_targets >= batch.targets(), "loss: a step of ", step_targets, " examples cannot hold a batch of ",
                batch.targets());
        return loss(backbone.prepare(batch, step_targets));
    }

    WideTensor<B> loss(const EncoderBatch<B>& batch) const {
        batch.target_labels.require_ids_below(classes().count(), "a class label");
        return cross_entropy(class_logits(batch), batch.target_labels, batch.loss_weight);
    }

    void visit(auto&& member) {
        member("", backbone);
        member(pooler_path, pooler);
        member("classifier", classifier);
    }

    EncoderBackbone<Projection, Embed> backbone;
    std::optional<Projection> pooler;  // BERT's
    Classifier<B> classifier;

private:
    static constexpr std::string_view pooler_path = "bert.pooler.dense";

    Encoder(B& backend, const EncoderConfig& config, WeightSource& source, StoredAs storage, RandomWeights fresh)
        : backbone(backend, config, source, storage),
          classifier(Loader<B>{backend, config.stored_head ? source : fresh} / "classifier", config) {
        if (!config.is_bert()) return;
        const Loader<B> load = Loader<B>{backend, config.stored_pooler ? source : fresh} / pooler_path;
        pooler.emplace(load.template linear<Projection>(config.hidden, config.hidden, true, storage));
        // No base model has these values, so they are trained with the head and go wherever it does.
        if (!config.stored_pooler) unfreeze(*pooler);
    }
};

namespace detail {

template <class... Layers, class To>
struct Rebound<EncoderBackbone<Layers...>, To> {
    using Type = EncoderBackbone<OnBackend<Layers, To>...>;
};
template <class... Layers, class To>
struct Rebound<Encoder<Layers...>, To> {
    using Type = Encoder<OnBackend<Layers, To>...>;
};

}  // namespace detail

}  // namespace graft
