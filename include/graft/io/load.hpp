// Loading a Hugging Face folder. Each tensor is encoded as it is read, so no dense copy of the model ever exists.
#pragma once

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <graft/io/model_config.hpp>
#include <graft/io/safetensors.hpp>
#include <graft/models/decoder.hpp>

namespace graft {

class CheckpointWeights final : public WeightSource {
public:
    explicit CheckpointWeights(const std::filesystem::path& folder) : tensors_(Safetensors::in_folder(folder)) {}

    bool open(const std::string& name, const Shape& shape) override {
        const TensorInfo* const info = tensors_.find(stored_name(name));
        require(info != nullptr, tensors_.path(), " has no tensor ", name, ", which its config.json calls for");
        require(std::ranges::equal(info->shape, shape.extents()), tensors_.path(), ": tensor ", name, " is ", *info,
                ", but config.json calls for ", shape);
        opened_.insert(stored_name(name));
        return info->dtype == DType::bf16;
    }

    void read(const std::string& name, Index first, std::span<float> out) override {
        tensors_.read(stored_name(name), first, out);
    }

    /// Whether the files hold a head that differs from the embedding. transformers then leaves the two untied.
    bool has_distinct_head() const {
        const TensorInfo* const head = tensors_.find(head_tensor);
        const TensorInfo* const table = tensors_.find(embedding_tensor);
        if (head == nullptr || table == nullptr) return false;
        if (head->shape != table->shape) return true;
        constexpr Index piece = 1 << 16;
        for (Index first = 0; first < head->size(); first += piece) {
            std::vector<float> a(std::min(piece, head->size() - first));
            std::vector<float> b(a.size());
            tensors_.read(head_tensor, first, a);
            tensors_.read(embedding_tensor, first, b);
            if (a != b) return true;
        }
        return false;
    }

    /// A weight that the model has no place for means that it is not the model that the files describe.
    void require_all_used() const {
        for (const std::string& name : tensors_.names()) {
            require(is_harmless(name) || opened_.contains(name), tensors_.path(), " has a tensor ", name,
                    " that its config.json gives no use for");
        }
    }

private:
    static constexpr std::string_view head_tensor = "lm_head.weight";
    static constexpr std::string_view embedding_tensor = "model.embed_tokens.weight";

    /// A backbone needs no head, a decoder no other task's head, and neither a stored copy of its frequencies.
    static bool is_harmless(std::string_view name) {
        const std::string_view part = name.substr(0, name.find('.'));
        const bool ours = part == "model" || part == "embed_tokens" || part == "layers" || part == "norm" ||
                          (part == "lm_head" && name != head_tensor);
        return !ours || name.ends_with("rotary_emb.inv_freq");
    }

    /// A backbone that was saved alone has no prefix.
    std::string stored_name(const std::string& name) const {
        constexpr std::string_view prefix = "model.";
        return tensors_.find(name) == nullptr && name.starts_with(prefix) ? name.substr(prefix.size()) : name;
    }

    Safetensors tensors_;
    std::set<std::string> opened_;
};

template <class M>
concept Loadable = std::constructible_from<M, typename M::Device&, DecoderConfig, WeightSource&, typename M::StoredAs>;

/// `storage` matters only where the model's projections are stored as AnyStorage.
template <Loadable M>
M load(typename M::Device& backend, const std::filesystem::path& folder, typename M::StoredAs storage = {}) {
    DecoderConfig config = ModelConfig{folder}.decoder();
    CheckpointWeights weights{folder};
    config.tied_head = config.tied_head && !weights.has_distinct_head();
    M model{backend, config, weights, storage};
    weights.require_all_used();
    return model;
}

}  // namespace graft
