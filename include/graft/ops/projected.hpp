// A projection's result with its last step, raw ⊙ gain + bias, left to whichever op reads it next. That op applies
// the gain and sums its gradient in a pass that it makes anyway, so DoRA adds no pass over the activations.
#pragma once

#include <string_view>

#include <graft/autograd/record.hpp>
#include <graft/autograd/saved.hpp>
#include <graft/ops/operand.hpp>

namespace graft {

template <Backend B>
struct Projected {
    Tensor<B> raw{};
    WideTensor<B> gain{};                                            // one a column, or undefined
    WideTensor<B> bias{};                                            // likewise
    detail::NextReader gradient_reader = detail::NextReader::other;  // of raw's gradient

    bool is_tracked() const { return tracked(raw, gain, bias); }

    Affine<typename B::Compute, typename B::Accum> view() const {
        return {raw.view(), gain.view().data, bias.view().data};
    }

    /// The backend, once the parts are known to fit each other.
    B& checked_backend(std::string_view op) const {
        for (const WideTensor<B>* each : {&gain, &bias}) {
            require(!*each || each->shape() == Shape{raw.cols()}, op, ": a gain or bias of ", each->shape(),
                    " does not fit ", raw.shape());
        }
        return backend_of(op, raw, gain, bias);
    }
};

template <Backend B>
class SavedProjected {
public:
    /// Enough to compute the finished values again.
    static SavedProjected whole(const Projected<B>& x) { return {x, true}; }
    /// Enough for an op that is linear in them: only a gain's gradient reads the raw values.
    static SavedProjected for_linear_op(const Projected<B>& x) { return {x, x.gain.requires_grad()}; }

    Projected<B> get() const { return {raw_.get(), gain_.get(), bias_.get()}; }

private:
    SavedProjected(const Projected<B>& x, bool with_raw)
        : raw_(keep(with_raw ? x.raw : Tensor<B>{})), gain_(keep(x.gain)), bias_(keep(x.bias)) {}

    Saved<B, typename B::Compute> raw_;
    Saved<B, typename B::Accum> gain_, bias_;
};

/// Where the gradients of a Projected go.
template <Backend B>
class ProjectedGradient {
public:
    explicit ProjectedGradient(const Projected<B>& x)
        : raw_(x.raw), gain_(x.gain), bias_(x.bias), reader_(x.gradient_reader) {}

    explicit operator bool() const { return raw_ || gain_ || bias_; }
    const Shape& shape() const { return raw_.shape(); }

    /// Has `kernel` write the gradients, that of the raw values into `d_raw`, and passes them on.
    template <std::invocable<AffineGradient<typename B::Compute, typename B::Accum>> Kernel>
    void add(const Tensor<B>& d_raw, Kernel kernel) const {
        const WideTensor<B> d_gain = gain_.room();
        const WideTensor<B> d_bias = bias_.room();
        detail::write_operand(d_raw, reader_, [&](RoundedView<typename B::Compute> raw) {
            kernel(
                AffineGradient<typename B::Compute, typename B::Accum>{raw, d_gain.write().data, d_bias.write().data});
        });
        raw_.add(d_raw);
        gain_.add(d_gain);
        bias_.add(d_bias);
    }

private:
    Gradient<B, typename B::Compute> raw_;
    Gradient<B, typename B::Accum> gain_, bias_;
    detail::NextReader reader_;
};

/// raw ⊙ gain + bias, plus the residual if there is one.
template <Backend B>
Tensor<B> finish(const Projected<B>& x, const Tensor<B>& residual = {}) {
    if (!x.gain && !x.bias && !residual) return x.raw;
    B& backend = x.checked_backend("finish");
    backend_of("finish", x.raw, residual);
    require(!residual || residual.shape() == x.raw.shape(), "finish: cannot add ", x.raw.shape(), " to ",
            residual.shape());
    Tensor<B> y{backend, x.raw.shape()};
    backend.finish(y.write(), residual.view(), x.view());
    if (x.is_tracked() || tracked(residual)) {
        record(y, [&backend, dx = ProjectedGradient{x}, d_residual = Gradient{residual},
                   scaled = static_cast<bool>(x.gain), x = SavedProjected<B>::for_linear_op(x)](const Tensor<B>& dy) {
            d_residual.add(dy);
            if (!dx) return;
            dx.add(scaled ? reuse(dy) : dy, [&](auto out) { backend.finish_backward(out, dy.view(), x.get().view()); });
        });
    }
    return y;
}

}  // namespace graft
