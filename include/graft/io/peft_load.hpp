// Reading a PEFT adapter folder. PEFT warns of a missing tensor and ignores an extra one; here each is an error.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <graft/io/peft_save.hpp>
#include <graft/io/safetensors.hpp>

namespace graft {

namespace detail {

/// An adapter file's tensors, under the names that a walk gives them, less any step into a base layer.
/// Each must be claimed once.
class AdapterFile {
public:
    /// Without values, every tensor reads as zeros.
    explicit AdapterFile(const std::filesystem::path& folder, bool with_values = true)
        : file_(checked_path(folder)), with_values_(with_values) {
        for (const std::string& key : file_.names()) {
            std::string name = key.starts_with(peft_prefix) ? key.substr(peft_prefix.size()) : key;
            // PEFT's "all-linear" reaches ESM's predictor of contacts, which no hidden state depends on.
            if (name.starts_with("esm.contact_head.")) continue;
            // Some versions of PEFT left the in-memory spelling of the magnitude.
            constexpr std::string_view magnitude = ".lora_magnitude_vector";
            if (const auto at = name.rfind(magnitude); at != std::string::npos) name.resize(at + magnitude.size());
            name = without_base_layer(name);
            require(unclaimed_.emplace(name, key).second, file_.path(), " has the tensor ", name, " under two names");
        }
    }

    bool has(const std::string& name) const { return unclaimed_.contains(name); }

    Index size(const std::string& name) const { return file_.find(unclaimed_.at(name))->size(); }

    /// Checks the tensor's shape, and returns its key in the file. Its values are checked as they are read.
    std::string claim_unread(const std::string& name, const Shape& shape) {
        require(has(name), file_.path(), " has no tensor for ", name);
        std::string key = std::move(unclaimed_.extract(name).mapped());
        require(std::ranges::equal(file_.find(key)->shape, shape.extents()), file_.path(), ": tensor ", key, " is ",
                *file_.find(key), ", but this model and the adapter's config call for ", shape);
        return key;
    }

    /// Checks its values too, for a caller that must know before it changes anything.
    std::string claim(const std::string& name, const Shape& shape) {
        std::string key = claim_unread(name, shape);
        constexpr Index piece = 1 << 16;
        for (Index first = 0; with_values_ && first < shape.size(); first += piece)
            read(key, first, std::min(piece, shape.size() - first));
        return key;
    }

    std::vector<float> read(const std::string& key) const { return read(key, 0, file_.find(key)->size()); }

    std::vector<float> read(const std::string& key, Index first, Index count) const {
        std::vector<float> values(count);
        if (!with_values_) return values;
        file_.read(key, first, values);
        require(all_finite<float>(values), file_.path(), ": tensor ", key, " has values that are not finite");
        return values;
    }

    void require_all_claimed() const {
        if (unclaimed_.empty()) return;
        fail(file_.path(), " has ", unclaimed_.size(), " tensors that this model has no place for, such as ",
             unclaimed_.begin()->second);
    }

private:
    static std::filesystem::path checked_path(const std::filesystem::path& folder) {
        require(
            path_exists(folder / adapter_weights_file) || !path_exists(folder / "adapter_model.bin"), folder,
            " has only pickled .bin weights; convert them with PEFT: "
            "PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), folder).save_pretrained(folder)");
        return folder / adapter_weights_file;
    }

    Safetensors file_;
    bool with_values_;
    std::map<std::string, std::string> unclaimed_;
};

/// PEFT stores the whole base weight of an adapted embedding or head. It is of no use unless it was changed, and a
/// changed one would be ignored. The tolerance admits the rounding of any storage.
template <Backend B>
void require_same_base(AdapterFile& file, const std::string& name, const Weight<B>& weight) {
    if (!file.has(name)) return;
    const std::string key = file.claim(name, weight.shape());
    double difference = 0;
    double size = 0;
    download_in_pieces(weight, false, [&](Index first, std::span<const float> ours) {
        const std::vector<float> stored = file.read(key, first, std::ssize(ours));
        for (std::size_t i = 0; i < stored.size(); ++i) {
            difference += (stored[i] - ours[i]) * (stored[i] - ours[i]);
            size += stored[i] * stored[i];
        }
    });
    const double tolerance = weight.bytes() < 2 * weight.shape().size() ? 0.2 : 0.004;
    require(difference <= tolerance * tolerance * size, "the adapter holds its own ", name,
            ", which is not this model's");
}

/// Overwrites a member that nothing else shares.
template <Freezable T>
void fill_from(const AdapterFile& file, const std::string& key, const T& member, bool transposed = false) {
    const std::vector<float> values = transposed ? transpose(file.read(key), member.shape()[0]) : file.read(key);
    const std::vector<typename T::Device::Accum> wide(values.begin(), values.end());
    if constexpr (AnyWeight<T>) {
        member.trained().assign(wide);
    } else {
        member.assign(wide);
    }
}

template <Module M>
void replace_adapters(M& model, const std::filesystem::path& folder, Rng rng) {
    const PeftConfig config{folder};
    detail::AdapterFile file{folder, !HoldsNoValues<DeviceOf<M>>};
    std::vector<std::function<void()>> changes;

    std::vector<std::string> adapted;
    const Rng seed{rng.bits()};
    graft::walk(model, [&]<PeftLayer L>(const std::string& path, L& layer) {
        require(!layer.merged(), "load_adapter: ", path, " is merged; unmerge it first");
        std::optional<typename L::Adapter> adapter;
        const auto options = config.options_for(path, is_inner_linear(path, layer.base().weight));
        if (options && !config.saves_whole(path)) {
            Rng own = seed.fork(path);
            adapter = layer.make_adapter(*options, own);
            for (const auto& [name, tensor] : named_parameters_on<DeviceOf<M>>(*adapter)) {
                detail::fill_from(file, file.claim(message(path, '.', name), tensor.shape()), tensor);
            }
            detail::require_same_base(file, path + ".weight", layer.base().weight);
            adapted.push_back(path);
        }
        changes.emplace_back([&layer, adapter] { layer.exchange(adapter); });
    });
    const bool gpt2 = holds_gpt2(model);
    graft::walk(model, [&](const std::string& path, Freezable auto& member) {
        const std::string name = without_base_layer(path);
        const bool is_trained_bias = config.trains_biases() && last_name(name) == "bias" && file.has(name);
        if (in_adapter(name) || !(member.is_parameter() || config.saves_whole(name) || is_trained_bias)) return;
        const bool transposed = gpt2 && names_conv1d_weight(name);
        const Shape stored = transposed ? Shape{member.shape()[1], member.shape()[0]} : member.shape();
        changes.emplace_back([&file, &member, transposed, key = file.claim(name, stored)] {
            give_own_parameter(member);
            detail::fill_from(file, key, member, transposed);
        });
    });
    file.require_all_claimed();
    require(!adapted.empty(), folder, ": the adapter's targets name no layer of this model");
    config.require_patterns_match(adapted);

    for (const auto& change : changes) change();
}

}  // namespace detail

/// The labels and pooling of an adapter that classifies. One that PEFT wrote tells only the number of its classes,
/// which keep the names of `base`, the base model's, if those are as many.
inline Classes adapter_classes(const std::filesystem::path& folder, const Classes& base = {}) {
    if (const std::filesystem::path path = folder / adapter_classes_file; path_exists(path))
        return read_classes({read_json(path), path.string()});
    const detail::AdapterFile file{folder};
    for (const char* bias : {"classifier.bias", "classifier.out_proj.bias"}) {
        if (file.has(bias))
            return file.size(bias) == base.count() ? Classes{base.labels} : Classes::numbered(file.size(bias));
    }
    fail(folder, ": the adapter holds no classifier");
}

/// Makes the model's adapters those of the folder, and likewise whatever else the folder has trained, a classifier's
/// labels and pooling included. Nothing changes unless the whole folder fits the model. The tensors are new, so copies
/// of the model keep theirs, and optimizers must be made afterwards. `rng` decides the dropout masks of further
/// training.
template <Module M>
void load_adapter(M& model, const std::filesystem::path& folder, Rng rng = Rng{}) {
    using Head = Classifier<DeviceOf<M>>;
    std::vector<std::pair<Head*, Head>> replaced;
    try {
        graft::walk(model, [&](const std::string&, Head& head) {
            replaced.emplace_back(&head,
                                  std::exchange(head, head.with_classes(adapter_classes(folder, head.classes()))));
        });
        detail::replace_adapters(model, folder, rng);
    } catch (...) {
        for (const auto& [place, head] : replaced) *place = head;
        throw;
    }
}

}  // namespace graft
