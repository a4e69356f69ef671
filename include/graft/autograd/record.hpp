// What an op needs to give its gradient. Built-in ops use nothing else, so yours can do all that they do:
//
//     if (tracked(x)) {
//         record(y, [dx = Gradient{x}, x = save(x)](Tensor<B> dy) { dx.add(/* from dy and x.get() */); });
//     }
#pragma once

#include <array>
#include <tuple>
#include <utility>

#include <graft/autograd/create.hpp>

namespace graft {

namespace detail {

/// The node that gives this use its gradient is yet to be made: the op's own, or that of a recompute() around it.
template <Backend B, Element T>
void note_use(const Tensor<B, T>& input) {
    if (!input.is_parameter() || input.leaf().first_user != 0) return;
    if (const Tape& tape = input.backend().tape(); !tape.running) input.leaf().first_user = tape.nodes_made + 1;
}

}  // namespace detail

/// Whether an op on these inputs must record itself. Any of them may be undefined.
template <Backend B, Element... T>
bool tracked(const Tensor<B, T>&... inputs) {
    (detail::note_use(inputs), ...);
    return ((inputs.requires_grad() && inputs.backend().mode().recording) || ...);
}

/// The backend that an op's inputs share. All but the first may be undefined.
template <Backend B, Element T, Element... Rest>
B& backend_of(std::string_view op, const Tensor<B, T>& first, const Tensor<B, Rest>&... rest) {
    require(static_cast<bool>(first), op, ": an input is undefined");
    require(((!rest || &rest.backend() == &first.backend()) && ...), op, ": its inputs are on different backends");
    return first.backend();
}

namespace detail {

/// Stops the build with a sentence where tensors or layers of two kinds of backend meet.
template <class First, class... Rest>
consteval bool one_backend() {
    static_assert((std::same_as<typename First::Device, typename Rest::Device> && ...),
                  "these are on different kinds of backend; to(backend, x) moves a tensor or a layer");
    return true;
}

}  // namespace detail

/// Where an input's gradient goes. It keeps the input's node alive, but not its values.
template <Backend B, Real T>
class Gradient {
public:
    [[gnu::noinline]] explicit Gradient(const Tensor<B, T>& input)
        : backend_(input ? &input.backend() : nullptr), edge_(input.edge()), shape_(input.shape()) {
        detail::note_use(input);
    }

    /// Whether anything wants this gradient. If not, it need not be computed.
    explicit operator bool() const { return static_cast<bool>(edge_.node); }
    const Shape& shape() const { return shape_; }

    /// Uninitialized room for the gradient, or an undefined tensor if it is not wanted.
    Tensor<B, T> room() const { return *this ? Tensor<B, T>{*backend_, shape_} : Tensor<B, T>{}; }

    [[gnu::noinline]] void add(const Tensor<B, T>& gradient) const {
        if (!*this) return;
        require(gradient.shape() == shape_, "an op gave a gradient of ", gradient.shape(), " for an input of ", shape_);
        if (!edge_.gradient().buffer && !edge_.node->is_leaf()) {
            edge_.gradient() = gradient.array();
            detail::mark_ready(backend_->tape(), edge_.node);
        } else {
            const View<T> total = sum();
            backend_->map(kernels::Plus{}, total, total, gradient.view());
        }
    }

    /// The gradient so far, for a kernel to add to directly.
    [[gnu::noinline]] View<T> sum() const {
        require(!edge_.node->is_leaf() || !static_cast<const Leaf&>(*edge_.node.get()).closed,
                "backward: a parameter got a gradient after its own had been sent to the other processes; an op must "
                "pass all its inputs to tracked() in the forward pass");
        Array& total = edge_.gradient();
        if (!total.buffer) {
            total = zeros<T>(*backend_, shape_).array();
        } else if (!edge_.node->is_leaf() && !total.buffer->spare()) {
            total = copy_as<T>(Tensor<B, T>{*backend_, total}).array();  // another input was given the same tensor
        }
        detail::mark_ready(backend_->tape(), edge_.node);
        return Tensor<B, T>{*backend_, total}.write();
    }

private:
    B* backend_;
    Edge edge_;
    Shape shape_;
};

namespace detail {

/// An op's backward function, with all that it saved.
class Backward : public Shared {
public:
    virtual void call(Array* gradients) const = 0;
};

template <Backend B, class Function, Real... Results>
class BackwardOf final : public Backward {
public:
    BackwardOf(B& backend, Function&& function) : backend_(backend), function_(std::move(function)) {}

    void call(Array* gradients) const override {
        [&]<std::size_t... I>(std::index_sequence<I...>) {
            function_(Tensor<B, Results>{backend_, std::move(gradients[I])}...);
        }
        (std::index_sequence_for<Results...>{});
    }

private:
    B& backend_;
    Function function_;
};

template <std::size_t Results>
class OpNode final : public Node {
public:
    OpNode(Tape& tape, Backward* backward) : backward_(backward) { order = ++tape.nodes_made; }

    Array& gradient(int result) override { return gradients_[result]; }

    void run() override {
        auto gradients = std::exchange(gradients_, {});
        const Ref<Backward> backward = std::move(backward_);
        require(static_cast<bool>(backward),
                "backward: part of this graph has already run and been freed; add the losses, and call backward once");
        backward->call(gradients.data());
    }

    void abandon() override {
        gradients_ = {};
        backward_ = {};
    }

private:
    Ref<Backward> backward_;
    std::array<Array, Results> gradients_;
};

}  // namespace detail

/// Makes `results` the outputs of one node. `backward` receives their gradients, undefined for any that got none.
template <Backend B, Real... T, std::invocable<Tensor<B, T>...> Function>
void record(std::tuple<Tensor<B, T>&...> results, Function backward) {
    B& backend = std::get<0>(results).backend();
    const auto function =
        backend.heap().template make<detail::BackwardOf<B, Function, T...>>(backend, std::move(backward));
    const Ref<Node> node = backend.heap().template make<detail::OpNode<sizeof...(T)>>(backend.tape(), function.get());
    int index = 0;
    std::apply([&](auto&... result) { (result.set_edge({node, index++}), ...); }, results);
}

template <Backend B, Real T, std::invocable<Tensor<B, T>> Function>
void record(Tensor<B, T>& result, Function backward) {
    record(std::tie(result), std::move(backward));
}

/// Room for a kernel that reads `spent` and writes as much: its own memory, if nothing else can see that.
template <Backend B, Real T>
Tensor<B, T> reuse(const Tensor<B, T>& spent) {
    return spent.unique() ? spent.detach() : Tensor<B, T>{spent.backend(), spent.shape()};
}

}  // namespace graft
