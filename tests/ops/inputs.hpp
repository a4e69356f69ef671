// The named inputs of one case of the catalogue. Their values depend on the name alone, and activations are rounded
// to bf16, so every backend computes from the same numbers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <graft/generic.hpp>

#include "oracle/compare.hpp"

namespace graft::test {

enum class Role { absent, frozen, trained };

/// Whether the rows of activations, and of the result's gradient, are adjacent or have NaNs between them.
enum class Spacing { packed, strided };

struct HostMatrix {
    Shape shape;
    Numbers values;
};

using HostInputs = std::map<std::string, HostMatrix>;

/// Asking twice for a name gives the same tensor, so a case can be run again after a parameter has moved.
template <Backend B>
class Inputs {
public:
    using Accum = typename B::Accum;
    using Compute = typename B::Compute;

    Inputs(B& backend, Spacing spacing) : backend_(backend), spacing_(spacing) {}

    B& backend() const { return backend_; }
    const HostInputs& host() const { return host_; }
    const std::map<std::string, WideTensor<B>>& tensors() const { return tensors_; }

    Tensor<B> activation(const std::string& name, const Shape& shape, Role role = Role::trained) {
        if (role == Role::absent) return {};
        return spaced(cast<Compute>(drawn<bf16>(name, shape, role)));
    }

    WideTensor<B> wide(const std::string& name, const Shape& shape, Role role = Role::trained) {
        return role == Role::absent ? WideTensor<B>{} : spaced(drawn<float>(name, shape, role));
    }

    /// The host is shown the values that the stored bits stand for.
    Weight<B> weight(const std::string& name, const Shape& shape, AnyStorage::Kind kind,
                     Layout layout = Layout::linear) {
        if (!weights_.contains(name)) {
            const Weight<B> stored{drawn<float>(name, shape, Role::frozen), AnyStorage{kind}, layout};
            show(name, stored.decode());
            weights_.emplace(name, stored);
        }
        return weights_.at(name);
    }

    /// The host is shown the mask, as the factor on each element.
    Dropout dropout_place(const std::string& name, const Shape& shape, double probability) {
        const Dropout place{probability, Rng{}.fork(name).bits()};
        show(name, dropout(full(backend_, shape, 1), place));
        return place;
    }

    template <Real T>
    void show(const std::string& name, const Tensor<B, T>& values) {
        host_[name] = {values.shape(), numbers(values)};
    }

    /// The same values, and in the backward pass the same gradient, as part of a wider matrix.
    template <Real T>
    Tensor<B, T> spaced(const Tensor<B, T>& x) const {
        if (spacing_ == Spacing::packed || x.shape().rank() == 0) return x;
        const Tensor<B, T> poison = full<T>(backend_, x.shape().with_cols(3), not_a_number);
        return slice(concat(poison, x, poison), Axis::cols, 3, x.cols());
    }

private:
    template <Real Rounded>
    WideTensor<B> drawn(const std::string& name, const Shape& shape, Role role) {
        if (!tensors_.contains(name)) {
            Rng rng = Rng{}.fork(name);
            const WideTensor<B> values =
                tabulate<Accum>(backend_, shape, [&](Index) { return Rounded(static_cast<float>(rng.normal())); });
            show(name, values);
            tensors_[name] = role == Role::trained ? parameter(values) : values;
        }
        return tensors_.at(name);
    }

    B& backend_;
    Spacing spacing_;
    HostInputs host_;
    std::map<std::string, WideTensor<B>> tensors_;
    std::map<std::string, Weight<B>> weights_;
};

}  // namespace graft::test
