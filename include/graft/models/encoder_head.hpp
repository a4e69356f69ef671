// transformers' `classifier`: one linear layer for BERT; for ESM, another and a tanh before it. It is trained in full.
#pragma once

#include <optional>

#include <graft/models/encoder_config.hpp>
#include <graft/models/weight_source.hpp>
#include <graft/nn/linear.hpp>
#include <graft/nn/unfreeze.hpp>
#include <graft/ops/activation.hpp>

namespace graft {

template <Backend B>
class Classifier {
    using WideLinear = Linear<DenseOf<typename B::Accum>, B>;

public:
    using Device = B;

    Classifier(const Loader<B>& load, const EncoderConfig& config)
        : classes_(config.classes.checked()),
          output_(linear(config.is_bert() ? load : load / "out_proj", classes_.count(), config.hidden)),
          on_input_((load / "dense").dropout(config.head_dropout)),
          on_hidden_(load.dropout(config.head_dropout)) {
        if (!config.is_bert()) dense_ = linear(load / "dense", config.hidden, config.hidden);
    }

    const Classes& classes() const { return classes_; }

    /// A head for other classes, whose last layer is zero until it is loaded or trained.
    Classifier with_classes(const Classes& classes) const {
        RandomWeights nothing{0, 0};
        Classifier result = *this;
        result.classes_ = classes.checked();
        result.output_ = linear({output_.weight.backend(), nothing}, classes.count(), output_.weight.inputs());
        return result;
    }

    Tensor<B> operator()(Tensor<B> x) const {
        if (dense_) x = activate(project(dropout(x, on_input_), *dense_), Activation::tanh);
        return output_(dropout(x, on_hidden_));
    }

    void visit(auto&& member) {
        member("dense", dense_);
        member(dense_ ? "out_proj" : "", output_);
    }

private:
    static WideLinear linear(const Loader<B>& load, Index outputs, Index inputs) {
        auto layer = load.template linear<WideLinear>(outputs, inputs, true, {});
        unfreeze(layer);
        return layer;
    }

    Classes classes_;
    std::optional<WideLinear> dense_;
    WideLinear output_;
    Dropout on_input_, on_hidden_;
};

}  // namespace graft
