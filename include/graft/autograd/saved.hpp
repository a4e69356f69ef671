// Values that a backward needs. What is cheap to rebuild is never saved.
#pragma once

#include <cstdint>
#include <utility>

#include <graft/autograd/tensor.hpp>

namespace graft {

inline void require_unchanged(std::uint64_t version_now, std::uint64_t version_saved) {
    require(
        version_now == version_saved,
        "backward: a value that the forward pass used has changed since; call backward before the optimizer's step");
}

template <Backend B, Element T>
class Saved {
public:
    Saved() = default;
    [[gnu::noinline]] explicit Saved(const Tensor<B, T>& value) : value_(value.detach()), version_(value.version()) {}
    Saved(B& backend, Ref<Recipe> recipe) : backend_(&backend), recipe_(std::move(recipe)) {}

    /// The value as it was in the forward pass.
    [[gnu::noinline]] Tensor<B, T> get() const {
        if (recipe_) return {*backend_, recipe_->rebuild()};
        require_unchanged(value_.version(), version_);
        return value_;
    }

private:
    Tensor<B, T> value_;
    std::uint64_t version_ = 0;
    B* backend_ = nullptr;
    Ref<Recipe> recipe_;
};

/// Holds the value itself.
template <Backend B, Element T>
Saved<B, T> keep(const Tensor<B, T>& value) {
    return Saved<B, T>{value};
}

/// Holds the value's recipe if it has one, and else the value.
template <Backend B, Element T>
Saved<B, T> save(const Tensor<B, T>& value) {
    const bool rebuildable = value.recipe() && value.recipe()->version == value.version();
    return rebuildable ? Saved<B, T>{value.backend(), value.recipe()} : keep(value);
}

/// Saves a value that only the gradient of `input` reads, and so nothing if that is not wanted.
template <Backend B, Element U, Element T>
Saved<B, T> save_for(const Tensor<B, U>& input, const Tensor<B, T>& value) {
    return input.requires_grad() ? save(value) : Saved<B, T>{};
}

namespace detail {

template <std::invocable Function>
class RecipeOf final : public Recipe {
public:
    explicit RecipeOf(Function function) : function_(std::move(function)) {}
    Array rebuild() const override { return function_().array(); }

private:
    Function function_;
};

}  // namespace detail

/// Says that `rebuild()` gives `result` again. It should hold its inputs by keep(), so that recipes never chain.
template <Backend B, Element T, std::invocable Function>
requires std::same_as<std::invoke_result_t<Function>, Tensor<B, T>>
void set_recipe(Tensor<B, T>& result, Function rebuild) {
    if (!result.backend().mode().recording) return;
    const Ref<Recipe> recipe = result.backend().heap().template make<detail::RecipeOf<Function>>(std::move(rebuild));
    recipe->version = result.version();
    result.set_recipe(recipe);
}

}  // namespace graft
