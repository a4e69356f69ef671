#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include <graft/adapters/policy.hpp>
#include <graft/ops/arithmetic.hpp>

namespace graft {

/// A frozen layer with one weight, such as Linear or Embedding.
template <class L>
concept BaseLayer = Module<L> && requires(L layer) {
    { layer.projection() } -> std::same_as<Projection<typename L::Device>>;
    { layer.weight } -> std::same_as<Weight<typename L::Device>&>;
};

/// A base layer and, once one is attached, its adapter. The base's weight is shared, never copied.
template <BaseLayer Base, AdapterPolicy<typename Base::Device> Policy>
class Adapted {
    using B = typename Base::Device;

public:
    using Device = B;
    using StoredAs = typename Base::StoredAs;
    using Options = typename Policy::Options;
    using Adapter = typename Policy::template State<B>;

    static constexpr bool described = HasLowRank<Adapter, B> || HasGain<Adapter, B>;

    /// Holds no adapter yet.
    explicit Adapted(Base base) : base_(std::move(base)) {}
    template <class... Bias>
    requires std::constructible_from < Base, const Weight<B>
    &, Bias... > explicit Adapted(const Weight<B>& weight, Bias... bias) : base_(weight, std::move(bias)...) {}

    Adapted(Base base, const Options& options, Rng& rng)
        : base_(std::move(base)), adapter_(std::in_place, base_.weight, options, rng) {}

    const Base& base() const { return base_; }
    bool has_adapter() const { return adapter_.has_value(); }
    const Adapter& adapter() const {
        if (!adapter_) fail("this layer holds no adapter");
        return *adapter_;
    }

    /// A fresh adapter for this layer, not yet in use.
    Adapter make_adapter(const Options& options, Rng& rng) const {
        require(!merged_, "this layer is merged; unmerge it before changing its adapter");
        return Adapter{base_.weight, options, rng};
    }

    /// Puts in an adapter that make_adapter() gave, or none, and returns the one that was there.
    std::optional<Adapter> exchange(std::optional<Adapter> adapter) {
        require(!merged_, "this layer is merged; unmerge it before changing its adapter");
        note_change();
        return std::exchange(adapter_, std::move(adapter));
    }

    void attach(const Options& options, Rng& rng) { exchange(make_adapter(options, rng)); }

    Projection<B> projection() const requires described {
        Projection<B> result = base_.projection();
        if (merged_) {
            require_adapter_unchanged();
            result.gain = merged_->gain;
        } else if (adapter_) {
            if constexpr (HasLowRank<Adapter, B>) result.low_rank = adapter_->low_rank();
            if constexpr (HasGain<Adapter, B>) result.gain = adapter_->gain(base_.weight);
        }
        return result;
    }

    template <class In>
    requires std::invocable<const Base&, const In&> Tensor<B>
    operator()(const In& x) const {
        if constexpr (described) {
            return Base::apply(x, projection());
        } else {
            static_assert(
                requires { adapter_->forward(base_, x); },
                "an adapter needs low_rank(), gain(weight) or forward(base, x)");
            return adapter_ ? adapter_->forward(base_, x) : base_(x);
        }
    }

    /// gain ⊙ (W + sBA) in at least f32, laid out as the base's weight: what a plain layer needs to stand in for this
    /// one.
    WideTensor<B> merged_weight() const requires described {
        const Inference unrecorded{backend()};
        const Projection<B> all = projection();
        WideTensor<B> values = all.weight.decode();
        add_update(values.write(), all.low_rank, 1);
        if (!all.gain) return values;
        // A stride of 0 repeats the gains down the rows of an embedding; a linear weight has one for each row.
        const auto* const gains = all.gain.view().data;
        if (all.weight.layout() == Layout::embedding) {
            backend().map(kernels::Times{}, values.write(), values.view(),
                          View<const Accum>{gains, values.rows(), values.cols(), 0});
        } else {
            backend().map(kernels::Times{}, values.write(), values.view(), Broadcast<Accum>{gains, 1});
        }
        return values;
    }

    bool merged() const { return merged_.has_value(); }

    /// Folds the low-rank term into the weight, which becomes dense and at least f32, so that the layer runs as one
    /// product and trains no more. Such a weight that nothing shares is changed in place. A gain stays beside the
    /// weight, where it costs nothing and cannot make unmerge() divide by zero.
    void merge() requires described {
        if (merged_ || !adapter_) return;
        const Inference unrecorded{backend()};
        Merged state{projection().gain.detach(), {}, adapter_version()};
        if (const LowRank<B> term = projection().low_rank; term.a) {
            if (!base_.weight.editable()) state.original = base_.weight;
            add_update(base_.weight.edit(), term, 1);
        }
        merged_ = std::move(state);
        note_change();
    }

    void unmerge() requires described {
        if (!merged_) return;
        if (merged_->original) {
            base_.weight = *merged_->original;
        } else if constexpr (HasLowRank<Adapter, B>) {
            require_adapter_unchanged();
            add_update(base_.weight.edit(), adapter().low_rank(), -1);
        }
        merged_.reset();
        note_change();
    }

    void visit(auto&& member) {
        member(adapter_ ? "base_layer" : "", base_);  // as in PEFT, which wraps only the layers that it adapts
        member("", adapter_);
    }

private:
    using Accum = typename B::Accum;

    struct Merged {
        WideTensor<B> gain;
        std::optional<Weight<B>> original;
        std::uint64_t adapter_version;
    };

    B& backend() const { return base_.weight.backend(); }

    /// A recompute() that is waiting for its backward pass would now run another layer than it did, and must refuse.
    void note_change() const { ++backend().tape().parameter_writes; }

    void add_update(View<Accum> weight, const LowRank<B>& term, double sign) const {
        if (!term.a) return;
        const bool flip = base_.weight.layout() == Layout::embedding;
        backend().product(weight, (flip ? term.a : term.b).view(), (flip ? term.b : term.a).view(),
                          {.transpose_a = flip, .transpose_b = flip, .scale = sign * term.scale, .accumulate = true});
    }

    /// Versions only rise, so their sum changes whenever one does.
    std::uint64_t adapter_version() const {
        std::uint64_t total = 0;
        walk(adapter(), [&](const std::string&, const AnyTensor auto& tensor) { total += tensor.version(); });
        return total;
    }

    void require_adapter_unchanged() const {
        require(!merged_ || merged_->adapter_version == adapter_version(),
                "an adapter was changed while merged; unmerge before training or loading it");
    }

    Base base_;
    std::optional<Adapter> adapter_;
    std::optional<Merged> merged_;
};

namespace detail {

template <class T>
inline constexpr bool is_adapted = false;
template <class Base, class Policy>
inline constexpr bool is_adapted<Adapted<Base, Policy>> = true;

}  // namespace detail

template <class T>
concept AdaptedLayer = detail::is_adapted<std::remove_const_t<T>>;

/// Merges every adapter within a module.
template <Module M>
void merge(M& module) {
    walk(module, [](const std::string&, AdaptedLayer auto& layer) { layer.merge(); });
}

template <Module M>
void unmerge(M& module) {
    walk(module, [](const std::string&, AdaptedLayer auto& layer) { layer.unmerge(); });
}

}  // namespace graft
