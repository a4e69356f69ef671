// Writing a PEFT adapter folder.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <graft/io/download.hpp>
#include <graft/io/encoder_classes.hpp>
#include <graft/io/peft_config.hpp>
#include <graft/io/safetensors_writer.hpp>
#include <graft/models/decoder_config.hpp>
#include <graft/models/encoder_head.hpp>
#include <graft/nn/unfreeze.hpp>

namespace graft {

inline constexpr std::string_view adapter_weights_file = "adapter_model.safetensors";
/// What PEFT puts before a module's path.
inline constexpr std::string_view peft_prefix = "base_model.model.";

/// An Adapted layer whose adapter PEFT knows: LoRA, DoRA or AnyAdapter.
template <class L>
concept PeftLayer = AdaptedLayer<L> && std::same_as<typename L::Options, AdapterOptions>;

/// Whether a path is that of an adapter's own tensor, rather than the model's.
inline bool in_adapter(std::string_view path) { return path.find(".lora_") != std::string_view::npos; }

struct SaveOptions {
    /// The base model's hub id or folder, which lets PEFT load it too.
    std::string base_model{};
};

namespace detail {

struct AdaptedPath {
    std::string path;
    AdapterOptions options;
};

template <Module M>
bool holds_gpt2(const M& model) {
    bool found = false;
    graft::walk(model, [&](const std::string&, const Module auto& inner) {
        if constexpr (requires { inner.config().is_gpt2(); }) found = found || inner.config().is_gpt2();
    });
    return found;
}

/// What an adapter file holds: the adapters, frozen factors included, and all else that is trained.
template <Module M>
std::vector<NamedParameter<DeviceOf<M>>> peft_tensors(const M& model) {
    std::vector<NamedParameter<DeviceOf<M>>> found;
    graft::walk(model, [&]<Freezable T>(const std::string& path, const T& member) {
        if (!member.is_parameter() && !in_adapter(path)) return;
        if constexpr (AnyWeight<T>) {
            found.push_back({path, member.trained()});
        } else {
            found.push_back({path, member});
        }
    });
    return found;
}

/// Besides adapters, PEFT can train biases, and whole modules. It is told the outermost of those, since it cannot
/// wrap one within another.
template <Module M>
void describe_other_training(const M& model, nlohmann::json& config) {
    std::set<std::string, std::less<>> partly_frozen{""};
    std::vector<std::string> trained;
    graft::walk(model, [&](const std::string& path, const Freezable auto& member) {
        if (member.is_parameter() && !in_adapter(path)) return trained.push_back(path);
        for (auto owner = parent_path(path); !owner.empty(); owner = parent_path(owner)) partly_frozen.emplace(owner);
    });
    std::set<std::string> whole;
    for (const std::string& path : trained) {
        std::string_view owner = parent_path(path).empty() ? path : parent_path(path);
        if (last_name(path) == "bias" && partly_frozen.contains(owner)) {
            config["bias"] = "all";
            continue;
        }
        require(!lies_within("base_layer", owner), "save_adapter: PEFT cannot hold both an adapter and a trained ",
                path);
        while (!partly_frozen.contains(parent_path(owner))) owner = parent_path(owner);
        whole.emplace(owner);
    }
    config["modules_to_save"] = whole.empty() ? nullptr : nlohmann::json(whole);
}

/// The last names alone, where those select the same layers; else whole paths.
inline std::set<std::string> peft_targets(const std::vector<AdaptedPath>& adapted,
                                          const std::set<std::string>& other_paths) {
    std::set<std::string, std::less<>> taken;
    for (const std::string& path : other_paths) taken.emplace(last_name(path));
    std::set<std::string> targets;
    for (const auto& [path, options] : adapted)
        targets.emplace(taken.contains(last_name(path)) ? path : last_name(path));
    return targets;
}

inline nlohmann::json peft_options(const std::vector<AdaptedPath>& adapted) {
    const AdapterOptions& first = adapted.front().options;
    nlohmann::json config{{"peft_type", "LORA"},
                          {"r", *first.rank},
                          {"lora_alpha", *first.alpha},
                          {"lora_dropout", first.dropout},
                          {"use_rslora", first.rslora},
                          {"use_dora", first.method == Method::dora},
                          {"bias", "none"},
                          {"inference_mode", true},
                          {"rank_pattern", nlohmann::json::object()},
                          {"alpha_pattern", nlohmann::json::object()}};
    // Some readers of this file insist on an integer.
    if (*first.alpha == std::trunc(*first.alpha) && std::abs(*first.alpha) < 1e9)
        config["lora_alpha"] = static_cast<Index>(*first.alpha);
    for (const auto& [path, options] : adapted) {
        require(options.method == first.method && options.rslora == first.rslora && options.dropout == first.dropout,
                "save_adapter: PEFT has one method, scaling rule and dropout for all layers, but ", path,
                " differs from ", adapted.front().path);
        if (options.rank != first.rank) config["rank_pattern"]["^" + path] = *options.rank;
        if (options.alpha != first.alpha) config["alpha_pattern"]["^" + path] = *options.alpha;
    }
    return config;
}

/// Those of the model's classifier, if it has one.
template <Module M>
std::optional<Classes> classes_within(const M& model) {
    std::optional<Classes> classes;
    graft::walk(model, [&](const std::string&, const Classifier<DeviceOf<M>>& head) { classes = head.classes(); });
    return classes;
}

template <Module M>
nlohmann::json describe_for_peft(const M& model) {
    std::vector<AdaptedPath> adapted;
    std::set<std::string> other_paths;

    graft::walk(model, [&]<Module L>(const std::string& path, const L& layer) {
        if constexpr (AdaptedLayer<L>) {
            if (layer.has_adapter()) {
                if constexpr (PeftLayer<L>) {
                    require(!path.empty(),
                            "save_adapter: PEFT needs a name for each layer; put this one in a struct with a visit()");
                    adapted.push_back({path, layer.adapter().options()});

                    return;
                }
                fail("save_adapter: PEFT has no name for the kind of adapter on ", path);
            }
        }
        other_paths.insert(path);
    });
    require(!adapted.empty(), "save_adapter: no adapter is attached");

    for (const AdaptedPath& each : adapted) other_paths.erase(each.path);  // an adapter has its layer's path

    nlohmann::json config = peft_options(adapted);
    const std::set<std::string> targets = peft_targets(adapted, other_paths);
    config["target_modules"] = targets;
    // Even a whole path also names any longer path that ends in it.
    for (const std::string& path : other_paths) {
        if (std::ranges::any_of(targets, [&](const std::string& target) { return names_module(target, path); })) {
            config["exclude_modules"].push_back(path);
        }
    }
    const bool has_head =
        other_paths.contains(std::string{head_name}) || std::ranges::count(adapted, head_name, &AdaptedPath::path) > 0;
    config["task_type"] = has_head ? nlohmann::json("CAUSAL_LM") : nullptr;
    if (classes_within(model)) config["task_type"] = "SEQ_CLS";

    config["fan_in_fan_out"] = holds_gpt2(model);
    describe_other_training(model, config);
    return config;
}

}  // namespace detail

/// Writes every trainable tensor, in f32, and a config from which PEFT rebuilds the same layers.
/// An adapter already in the folder stays as it was unless all the new files are written whole.
template <Module M>
void save_adapter(const M& model, const std::filesystem::path& folder, const SaveOptions& options = {}) {
    nlohmann::json config = detail::describe_for_peft(model);
    config["base_model_name_or_path"] = options.base_model.empty() ? nullptr : nlohmann::json(options.base_model);

    const auto trained = detail::peft_tensors(model);
    const auto is_transposed = [gpt2 = detail::holds_gpt2(model)](const std::string& name) {
        return gpt2 && names_conv1d_weight(name);
    };
    std::vector<SafetensorsWriter::Entry> entries;
    for (const auto& [name, tensor] : trained) {
        const auto extents = tensor.shape().extents();
        entries.push_back({message(peft_prefix, name), DType::f32, {extents.begin(), extents.end()}});
        if (is_transposed(name)) std::ranges::reverse(entries.back().shape);
    }

    create_folder(folder);
    AtomicFile config_file{folder / adapter_config_file};
    const auto text = [](const nlohmann::json& json) {
        return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
    };
    config_file.write(text(config));
    std::optional<AtomicFile> classes_file;
    if (const auto classes = detail::classes_within(model))
        classes_file.emplace(folder / adapter_classes_file).write(text(classes_json(*classes)));
    SafetensorsWriter weights{folder / adapter_weights_file, entries};
    for (const auto& [name, tensor] : trained) {
        detail::download_in_pieces<DeviceOf<M>>(tensor, is_transposed(name), [&](Index, std::span<const float> piece) {
            weights.write(std::as_bytes(piece));
        });
    }
    weights.commit();
    if (classes_file) classes_file->commit();
    config_file.commit();
}

}  // namespace graft
