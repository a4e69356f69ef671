// The engine, written once for all backends. Storage and adapters are chosen at run time, so a backend has one model.
#pragma once

#include <algorithm>
#include <concepts>
#include <optional>

#include <graft/io.hpp>
#include <graft/train/checkpoint.hpp>

#include "engine.hpp"

namespace graft::cli {

/// The few things that the command does differently on each device.
template <class P>
concept Platform = Backend<typename P::Device> &&
    requires(const EngineOptions& options, const typename P::Device& backend) {
    { P::open(options) } -> std::same_as<typename P::Device>;
    { P::describe(backend) } -> std::same_as<std::string>;
    { P::footprint_bytes(backend) } -> std::same_as<Index>;
};

template <Platform P>
class ModelEngine final : public Engine {
public:
    explicit ModelEngine(const EngineOptions& options)
        : backend_(P::open(options)), model_(build(backend_, options)), rng_(options.seed) {}

    void attach(const AdapterOptions& options, const std::vector<std::string>& targets) override {
        graft::attach(model_, options, targets, rng_);
    }
    void load_adapter(const std::filesystem::path& folder) override { graft::load_adapter(model_, folder, rng_); }
    void save_adapter(const std::filesystem::path& folder, const std::string& base_model) const override {
        graft::save_adapter(model_, folder, {.base_model = base_model});
    }

    void follow(const MemoryPlan& plan) override {
        plan_ = plan;
        follow_plan(model_, plan);
    }
    void start_training(const TrainerOptions& options) override {
        TrainerOptions planned = options;
        planned.max_tokens = std::min(options.max_tokens, plan_.max_tokens);
        trainer_.emplace(model_, planned);
    }
    StepReport step(std::span<const Example> examples) override { return trainer_.value().step(examples); }
    void save_checkpoint(const std::filesystem::path& path, const RunRecord& record) override {
        graft::save_checkpoint(path, model_, trainer_.value().optimizer(), record);
    }
    void restore(const Checkpoint& checkpoint) override { checkpoint.restore(model_, trainer_.value().optimizer()); }

    Evaluation evaluate(std::span<const Example> examples, Index batch) const override {
        return graft::evaluate(model_, examples, batch);
    }
    std::vector<Token> generate(std::span<const Token> prompt, const GenerateOptions& options,
                                const std::function<void(Token)>& on_token) const override {
        return graft::generate(model_, prompt, options, on_token);
    }

    std::string device() const override { return P::describe(backend_); }
    std::vector<LayerInfo> layers() const override {
        std::vector<LayerInfo> found;
        walk(model_, [&](const std::string& path, const AdaptedLayer auto& layer) {
            found.push_back({path, layer.has_adapter()});
        });
        return found;
    }
    ParameterCount parameter_count() const override { return count_parameters(model_); }
    PeakMemory peak_memory() const override { return {backend_.memory().peak, P::footprint_bytes(backend_)}; }

private:
    using B = typename P::Device;
    using AnyLinear = Adapted<Linear<AnyStorage, B>, AnyAdapter>;
    using Model = Decoder<AnyLinear, Adapted<Embedding<AnyStorage, B>, AnyAdapter>, AnyLinear>;

    static Model build(B& backend, const EngineOptions& options) {
        if (!options.random_weights) return load<Model>(backend, options.folder, options.storage);
        const ModelConfig config{options.folder};
        RandomWeights weights{options.seed, 0.02, config.is_bf16()};
        return Model{backend, config.decoder(), weights, options.storage};
    }

    B backend_;
    Model model_;
    Rng rng_;
    MemoryPlan plan_;
    std::optional<Trainer<Model>> trainer_;
};

}  // namespace graft::cli
