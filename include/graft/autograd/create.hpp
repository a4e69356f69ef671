// Making tensors. Nothing here is recorded.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>
#include <vector>

#include <graft/autograd/tensor.hpp>
#include <graft/core/random.hpp>

namespace graft {

/// T, or the backend's compute type where T is left out.
template <class T, Backend B>
using ElementOr = std::conditional_t<std::is_void_v<T>, typename B::Compute, T>;

template <class T = void, Backend B>
Tensor<B, ElementOr<T, B>> zeros(B& backend, const Shape& shape) {
    Tensor<B, ElementOr<T, B>> result{backend, shape};
    backend.zero(result.write());
    return result;
}

template <class T = void, Backend B>
Tensor<B, ElementOr<T, B>> full(B& backend, const Shape& shape, double value) {
    Tensor<B, ElementOr<T, B>> result{backend, shape};
    backend.map(kernels::Fill{value}, result.write());
    return result;
}

/// A copy of host values, of their own type.
template <Backend B, std::ranges::contiguous_range Values>
Tensor<B, std::ranges::range_value_t<Values>> upload(B& backend, const Shape& shape, const Values& values) {
    Tensor<B, std::ranges::range_value_t<Values>> result{backend, shape};
    result.assign(values);
    return result;
}

/// Element i, in row-major order, is next(i).
template <class T = void, Backend B, std::invocable<Index> Next>
Tensor<B, ElementOr<T, B>> tabulate(B& backend, const Shape& shape, Next next) {
    if constexpr (HoldsNoValues<B>) return {backend, shape};
    std::vector<ElementOr<T, B>> values(shape.size());
    for (Index i = 0; i < std::ssize(values); ++i) values[i] = static_cast<ElementOr<T, B>>(next(i));
    return upload(backend, shape, values);
}

template <class T = void, Backend B>
Tensor<B, ElementOr<T, B>> tensor(B& backend, const Shape& shape, std::initializer_list<double> values) {
    require(std::ssize(values) == shape.size(), "tensor: ", values.size(), " values do not fill the shape ", shape);
    return tabulate<T>(backend, shape, [&](Index i) { return values.begin()[i]; });
}

template <class T = void, Backend B>
Tensor<B, ElementOr<T, B>> tensor(B& backend, std::initializer_list<double> values) {
    return tensor<T>(backend, {std::ssize(values)}, values);
}

template <class T = void, Backend B>
Tensor<B, ElementOr<T, B>> randn(B& backend, const Shape& shape, Rng& rng, double deviation = 1) {
    return tabulate<T>(backend, shape, [&](Index) { return deviation * rng.normal(); });
}

template <class T = void, Backend B>
Tensor<B, ElementOr<T, B>> uniform(B& backend, const Shape& shape, Rng& rng, double low = 0, double high = 1) {
    return tabulate<T>(backend, shape, [&](Index) { return rng.uniform(low, high); });
}

/// The values in new memory, with no gaps between rows, as U.
template <Real U, Backend B, Real T>
Tensor<B, U> copy_as(const Tensor<B, T>& x) {
    Tensor<B, U> result{x.backend(), x.shape()};
    x.backend().map(kernels::Identity{}, result.write(), x.view());
    return result;
}

/// The values as U, outside the graph; they are copied only if they must be converted.
template <Real U, Backend B, Real T>
Tensor<B, U> values_as(const Tensor<B, T>& x) {
    if constexpr (std::same_as<T, U>) {
        return x.detach();
    } else {
        return copy_as<U>(x);
    }
}

/// The values on another backend, outside the graph.
template <class U = void, Backend To, Backend From, Real T>
Tensor<To, ElementOr<U, To>> to(To& backend, const Tensor<From, T>& x) {
    return tabulate<U>(backend, x.shape(), [values = x.to_vector()](Index i) { return values[i]; });
}

/// A trainable copy of these values.
template <Backend B, Real T>
WideTensor<B> parameter(const Tensor<B, T>& values, Tuning tuning = {}) {
    WideTensor<B> result = copy_as<typename B::Accum>(values);
    result.set_edge({values.backend().heap().template make<Leaf>(tuning)});
    return result;
}

}  // namespace graft
