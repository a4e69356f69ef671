// Where a model's weights come from. Models know no files: they ask for values by name, a piece at a time.
#pragma once

#include <algorithm>
#include <memory>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include <graft/autograd/weight.hpp>

namespace graft {

class WeightSource {
public:
    virtual ~WeightSource() = default;

    /// Fails unless the tensor exists with this shape. Returns whether its values are bf16.
    virtual bool open(const std::string& name, const Shape& shape) = 0;
    /// The elements from `first` on, in row-major order.
    virtual void read(const std::string& name, Index first, std::span<float> out) = 0;
};

/// Untrained weights: uniform matrices with the given deviation, norms of 1 and biases of 0.
class RandomWeights final : public WeightSource {
public:
    explicit RandomWeights(std::uint64_t seed = 0, double deviation = 0.02, bool as_bf16 = false)
        : rng_(seed), bound_(static_cast<float>(deviation * std::numbers::sqrt3)), as_bf16_(as_bf16) {}

    bool open(const std::string&, const Shape& shape) override {
        matrix_ = shape.rank() == 2;
        return as_bf16_;
    }

    void read(const std::string& name, Index first, std::span<float> out) override {
        if (!matrix_) return std::fill(out.begin(), out.end(), name.ends_with("bias") ? 0.F : 1.F);
        const std::uint64_t key = rng_.fork(name).bits();
        for (float& value : out) value = bound_ * 0x1p-31F * static_cast<std::int32_t>(draw(key, first++));
    }

private:
    Rng rng_;
    float bound_;
    bool as_bf16_;
    bool matrix_ = false;
};

/// For a Dry backend, which never looks at values.
class NoWeights final : public WeightSource {
public:
    explicit NoWeights(bool as_bf16 = false) : as_bf16_(as_bf16) {}

    bool open(const std::string&, const Shape&) override { return as_bf16_; }
    void read(const std::string&, Index, std::span<float>) override {}

private:
    bool as_bf16_;
};

/// Builds a module's members from a source, keeping track of the path to them.
template <Backend B>
class Loader {
public:
    Loader(B& backend, WeightSource& source, std::string prefix = {})
        : backend_(backend), source_(source), prefix_(std::move(prefix)) {}

    B& backend() const { return backend_; }

    /// The loader of a member.
    Loader operator/(const Printable auto& name) const { return {backend_, source_, message(prefix_, name, '.')}; }

    WideTensor<B> vector(std::string_view name, Index size) const {
        const std::string path = message(prefix_, name);
        source_.open(path, {size});
        std::vector<float> values(size);
        source_.read(path, 0, values);
        return tabulate<typename B::Accum>(backend_, {size}, [&](Index i) { return values[i]; });
    }

    template <Storage S>
    Weight<B> weight(const Shape& shape, S storage) const {
        const std::string path = prefix_ + "weight";
        const bool is_bf16 = source_.open(path, shape);
        return {backend_, shape, storage, is_bf16, [&](Index first, Index count) { return read(path, first, count); }};
    }

    template <class Layer>
    Layer linear(Index outputs, Index inputs, bool has_bias, typename Layer::StoredAs storage) const {
        const Weight<B> encoded = weight({outputs, inputs}, storage);
        return Layer{encoded, has_bias ? vector("bias", outputs) : WideTensor<B>{}};
    }

private:
    Tensor<B, float> read(const std::string& path, Index first, Index count) const {
        const auto values = std::make_unique_for_overwrite<float[]>(count);
        const std::span piece{values.get(), static_cast<std::size_t>(count)};
        source_.read(path, first, piece);
        return upload(backend_, {count}, piece);
    }

    B& backend_;
    WeightSource& source_;
    std::string prefix_;
};

}  // namespace graft
