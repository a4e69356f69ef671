// Reading a PEFT adapter folder. PEFT warns of a missing tensor and ignores an extra one; here each is an error.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <graft/io/peft_save.hpp>
#include <graft/io/safetensors.hpp>

namespace graft {

namespace detail {

/// An adapter file's tensors, under the names that a walk gives them, less any step into a base layer.
/// Each must be claimed once.
class AdapterFile {
public:
    explicit AdapterFile(const std::filesystem::path& folder) : file_(checked_path(folder)) {
        for (const std::string& key : file_.names()) {
            std::string name = key.starts_with(peft_prefix) ? key.substr(peft_prefix.size()) : key;
            // Some versions of PEFT left the in-memory spelling of the magnitude.
            constexpr std::string_view magnitude = ".lora_magnitude_vector";
            if (const auto at = name.rfind(magnitude); at != std::string::npos) name.resize(at + magnitude.size());
            name = without_base_layer(name);
            require(unclaimed_.emplace(name, key).second, file_.path(), " has the tensor ", name, " under two names");
        }
    }

    bool has(const std::string& name) const { return unclaimed_.contains(name); }

    /// Checks the tensor, and returns its key in the file.
    std::string claim(const std::string& name, const Shape& shape) {
        require(has(name), file_.path(), " has no tensor for ", name);
        std::string key = std::move(unclaimed_.extract(name).mapped());
        require(std::ranges::equal(file_.find(key)->shape, shape.extents()), file_.path(), ": tensor ", key, " is ",
                *file_.find(key), ", but this model and the adapter's config call for ", shape);
        require(std::ranges::all_of(read(key), [](float value) { return std::isfinite(value); }), file_.path(),
                ": tensor ", key, " has values that are not finite");
        return key;
    }

    std::vector<float> read(const std::string& key) const {
        std::vector<float> values(file_.find(key)->size());
        file_.read(key, 0, values);
        return values;
    }

    void require_all_claimed() const {
        if (unclaimed_.empty()) return;
        fail(file_.path(), " has ", unclaimed_.size(), " tensors that this model has no place for, such as ",
             unclaimed_.begin()->second);
    }

private:
    static std::filesystem::path checked_path(const std::filesystem::path& folder) {
        require(path_exists(folder / adapter_weights_file) || !path_exists(folder / "adapter_model.bin"), folder,
                " has only pickled .bin weights; load the adapter in PEFT and call save_pretrained() to convert them");
        return folder / adapter_weights_file;
    }

    Safetensors file_;
    std::map<std::string, std::string> unclaimed_;
};

/// PEFT stores the whole base weight of an adapted embedding or head. It is of no use unless it was changed, and a
/// changed one would be ignored. The tolerance admits the rounding of any storage.
template <Backend B>
void require_same_base(AdapterFile& file, const std::string& name, const Weight<B>& weight) {
    if (!file.has(name)) return;
    const std::vector<float> stored = file.read(file.claim(name, weight.shape()));
    const auto ours = weight.decode().to_vector();
    double difference = 0;
    double size = 0;
    for (std::size_t i = 0; i < stored.size(); ++i) {
        difference += (stored[i] - ours[i]) * (stored[i] - ours[i]);
        size += stored[i] * stored[i];
    }
    const double tolerance = weight.bytes() < 2 * weight.shape().size() ? 0.2 : 0.004;
    require(difference <= tolerance * tolerance * size, "the adapter holds its own ", name,
            ", which is not this model's");
}

}  // namespace detail

/// Makes the model's adapters those of the folder. Nothing changes unless the whole folder fits the model.
/// An adapter that already has the folder's options keeps its tensors, so an optimizer goes on training it.
/// `rng` decides the dropout masks of further training.
template <Module M>
void load_adapter(M& model, const std::filesystem::path& folder, Rng rng = Rng{}) {
    using B = DeviceOf<M>;
    const PeftConfig config{folder};
    detail::AdapterFile file{folder};
    std::vector<std::function<void()>> changes;
    std::set<const Node*> in_adapters;
    const auto plan_reading = [&](const std::string& name, const WideTensor<B>& tensor) {
        changes.emplace_back([&file, tensor, key = file.claim(name, tensor.shape())] {
            const std::vector<float> values = file.read(key);
            tensor.assign(std::vector<typename B::Accum>(values.begin(), values.end()));
        });
    };

    std::vector<std::string> adapted;
    const Rng seed{rng.bits()};
    walk(model, [&]<PeftLayer L>(const std::string& path, L& layer) {
        require(!layer.merged(), "load_adapter: ", path, " is merged; unmerge it first");
        if (layer.has_adapter()) {
            for (const auto& own : named_parameters_on<B>(layer.adapter()))
                in_adapters.insert(own.tensor.edge().node.get());
        }
        std::optional<typename L::Adapter> adapter;
        if (const auto options = config.options_for(path, is_inner_linear(path, layer.base().weight))) {
            Rng own = seed.fork(path);
            const bool fits = layer.has_adapter() && layer.adapter().options() == *options;
            adapter = fits ? layer.adapter() : layer.make_adapter(*options, own);
            for (const auto& [name, tensor] : named_parameters_on<B>(*adapter))
                plan_reading(message(path, '.', name), tensor);
            detail::require_same_base(file, path + ".weight", layer.base().weight);
            adapted.push_back(path);
        }
        changes.emplace_back([&layer, adapter] { layer.exchange(adapter); });
    });
    for (const auto& [name, tensor] : named_parameters(model)) {
        if (!in_adapters.contains(tensor.edge().node.get())) plan_reading(detail::without_base_layer(name), tensor);
    }
    file.require_all_claimed();
    require(!adapted.empty(), folder, ": the adapter's targets name no layer of this model");
    config.require_patterns_match(adapted);

    for (const auto& change : changes) change();
}

}  // namespace graft
