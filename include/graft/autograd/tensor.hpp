#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <graft/autograd/node.hpp>
#include <graft/backend/backend.hpp>

namespace graft {

template <class T>
concept Element = std::semiregular<T> && std::is_trivially_copyable_v<T>;

/// How to rebuild a value that is cheaper to compute again than to keep.
class Recipe : public Shared {
public:
    virtual Array rebuild() const = 0;
    std::uint64_t version = 0;  // of the value when the recipe was written; it holds for no other
};

/// A handle to values in a backend's memory, and to the graph that computed them. Copies share both.
template <Backend B = Cpu<>, Element T = typename B::Compute>
class Tensor {
public:
    using Device = B;
    using Value = T;

    /// No tensor at all, such as an absent bias.
    Tensor() = default;

    /// Uninitialized values.
    [[gnu::noinline]] Tensor(B& backend, const Shape& shape) : backend_(&backend) {
        Ref<Buffer> buffer = backend.allocate(shape.size() * Index{sizeof(T)});
        void* const data = buffer->data();
        array_ = {std::move(buffer), data, shape, shape.cols()};
    }

    [[gnu::noinline]] Tensor(B& backend, Array array, Edge edge = {})
        : backend_(&backend), array_(std::move(array)), edge_(std::move(edge)) {}

    // Handles are copied and dropped everywhere, in every unwinding path too. Inlined, that is much of a build's time.
    [[gnu::noinline]] Tensor(const Tensor&) = default;
    [[gnu::noinline]] Tensor(Tensor&&) noexcept = default;
    [[gnu::noinline]] Tensor& operator=(const Tensor&) = default;
    [[gnu::noinline]] Tensor& operator=(Tensor&&) noexcept = default;
    [[gnu::noinline]] ~Tensor() = default;

    explicit operator bool() const { return static_cast<bool>(array_.buffer); }

    B& backend() const {
        require(static_cast<bool>(*this), "this tensor is undefined");
        return *backend_;
    }
    const Shape& shape() const { return array_.shape; }
    Index rows() const { return shape().rows(); }
    Index cols() const { return shape().cols(); }
    Index size() const { return shape().size(); }

    /// The values in the backend's memory, for a kernel to read. Empty if the tensor is undefined.
    View<const T> view() const { return matrix(); }

    /// The values for a kernel to change. Anything that saved or cached the old ones will know.
    [[gnu::noinline]] View<T> write() const {
        if (!*this) return {};
        require(array_.buffer->access.writable, "this tensor lies in read-only memory");
        array_.buffer->version = ++backend_->tape().writes;
        array_.buffer->rounded = {};
        if (is_parameter()) ++backend_->tape().parameter_writes;
        return matrix();
    }

    std::uint64_t version() const { return array_.buffer ? array_.buffer->version : 0; }

    /// Whether nothing else can see these values, so that they may be overwritten.
    bool unique() const { return array_.buffer && array_.buffer->spare(); }

    /// Whether the caller can change the values without raising the version, so that nothing about them may be cached.
    bool exposed() const { return array_.buffer && array_.buffer->access.exposed; }

    /// Overwrites the values with the host's, in row-major order.
    void assign(std::span<const T> values) const {
        require(std::ssize(values) == size(), "assign: ", values.size(), " values do not fill the shape ", shape());
        backend().upload(write(), View<const T>{values.data(), rows(), cols(), cols()});
    }

    std::vector<T> to_vector() const {
        std::vector<T> values(size());
        backend().download(View<T>{values.data(), rows(), cols(), cols()}, view());
        return values;
    }

    T item() const {
        require(size() == 1, "item: needs one value, not the shape ", shape());
        T value;
        backend().download(View<T>{&value, 1, 1, 1}, view());
        return value;
    }

    /// The same memory, outside the graph.
    [[gnu::noinline]] Tensor detach() const { return *this ? Tensor{*backend_, array_} : Tensor{}; }

    /// Part of the same memory, outside the graph. slice() is the form that gradients pass through.
    [[gnu::noinline]] Tensor detached_slice(Axis axis, Index first, Index count) const {
        const Index extent = axis == Axis::rows ? rows() : cols();
        require(first >= 0 && count >= 0 && count <= extent - first, "slice: ", count,
                axis == Axis::rows ? " rows from " : " columns from ", first, " lie outside the shape ", shape());
        const Shape part = axis == Axis::rows ? Shape{count, cols()} : shape().with_cols(count);
        T* const data = axis == Axis::rows ? matrix()[first] : matrix().data + first;
        return {backend(), {array_.buffer, data, part, array_.stride}};
    }

    /// The same memory under another shape, outside the graph. The rows must have no gaps between them.
    Tensor detached_reshape(const Shape& shape) const {
        require(shape.size() == size(), "reshape: cannot turn ", array_.shape, " into ", shape);
        require(view().contiguous(), "reshape: the rows of this ", array_.shape, " tensor are not adjacent");
        return {backend(), {array_.buffer, array_.data, shape, shape.cols()}};
    }

    bool requires_grad() const { return static_cast<bool>(edge_.node); }
    bool is_parameter() const { return requires_grad() && edge_.node->is_leaf(); }

    /// A parameter's gradient, summed over the backward passes since it was last cleared. Undefined before any.
    Tensor grad() const {
        require(is_parameter(), "grad: only a parameter keeps its gradient");
        return {*backend_, edge_.gradient()};
    }

    /// A parameter's own settings, which an optimizer reads when it is made.
    Tuning& tuning() const {
        require(is_parameter(), "tuning: this tensor is not a parameter");
        return leaf().tuning;
    }

    /// Adds this scalar's gradient to every parameter that it depends on, and frees the graph on the way.
    void backward(BackwardObserver* observer = nullptr) const requires Real<T> {
        require(size() == 1, "backward: needs a scalar or a gradient to start from, not the shape ", shape());
        Tensor one{backend(), shape()};
        backend().map(kernels::Fill{1}, one.write());
        backward(std::move(one), observer);
    }

    void backward(Tensor gradient, BackwardObserver* observer = nullptr) const requires Real<T> {
        require(requires_grad() && !is_parameter(), "backward: this tensor was not computed from any parameter");
        require(&gradient.backend() == backend_, "backward: the gradient is on another backend");
        require(gradient.shape() == shape(), "backward: the gradient is ", gradient.shape(), ", the tensor ", shape());
        detail::BackwardPass pass{*backend_};
        edge_.gradient() = std::move(gradient.array_);
        detail::mark_ready(backend_->tape(), edge_.node);
        pass.run(observer);
    }

    /// For example "[[1, 2], [3, 4]]". Long rows and columns are cut short.
    std::string string() const requires std::is_arithmetic_v<T> || Real<T> {
        if (!*this) return "undefined";
        const std::vector<T> values = to_vector();
        return print(values.data(), shape().extents());
    }

    // For ops and optimizers.
    const Array& array() const { return array_; }
    const Edge& edge() const { return edge_; }
    Leaf& leaf() const { return static_cast<Leaf&>(*edge_.node.get()); }  // of a parameter
    const Ref<Recipe>& recipe() const { return recipe_; }
    void set_edge(Edge edge) { edge_ = std::move(edge); }
    void set_recipe(Ref<Recipe> recipe) { recipe_ = std::move(recipe); }

private:
    [[gnu::noinline]] View<T> matrix() const {
        return *this ? View<T>{static_cast<T*>(array_.data), rows(), cols(), array_.stride} : View<T>{};
    }

    static std::string print(const T* values, std::span<const Index> extents) {
        if (extents.empty()) return message(+*values);
        constexpr Index shown = 8;
        const Index step = Shape{extents.subspan(1)}.size();
        std::string text = "[";
        for (Index i = 0; i < std::min(extents[0], shown); ++i) {
            text += message(i == 0 ? "" : ", ", print(values + i * step, extents.subspan(1)));
        }
        return text + (extents[0] > shown ? ", ...]" : "]");
    }

    B* backend_ = nullptr;
    Array array_;
    Edge edge_;
    Ref<Recipe> recipe_;
};

template <class T>
concept AnyTensor = std::same_as<T, Tensor<typename T::Device, typename T::Value>>;

/// The type of parameters, gains and losses: at least f32, whatever the backend computes in.
template <Backend B = Cpu<>>
using WideTensor = Tensor<B, typename B::Accum>;

}  // namespace graft
