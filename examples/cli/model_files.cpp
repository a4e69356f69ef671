#include "model_files.hpp"

#include <graft/io/encoder_load.hpp>
#include <graft/io/model_config.hpp>
#include <graft/io/peft_load.hpp>
#include <graft/io/safetensors_index.hpp>

#include "class_labels.hpp"

namespace graft::cli {

ModelFiles::ModelFiles(const Settings& settings)
    : name_(settings.model),
      text_options_{.chat = !settings.no_chat, .date = settings.date},
      folder_(resolve_model(name_, needs_)) {
    const ModelConfig file{folder_};
    classifies_ = is_encoder(file);
    const auto note_sizes = [this](const auto& config) {
        std::tie(vocabulary_, positions_) = std::pair{config.vocabulary, config.positions};
    };
    // Any two classes will do, and spare a head for another task from being refused before it is replaced.
    classifies_ ? note_sizes(encoder_config(file, Classes{{"a", "b"}})) : note_sizes(file.decoder());
    require(!settings.task || (settings.task == Task::classify) == classifies_, "--task ", show_flag(settings, "task"),
            " is not supported for a model of the family ", file.family());
    require(classifies_ || !settings.pooling, "--pooling is for a classifier, and ", name_, " is a language model");
}

void ModelFiles::choose_classes(const Settings& settings, ClassesFrom source) {
    if (!classifies_) return;
    const Classes stored = read_classes(ModelConfig{folder_}.root());
    const bool is_fresh = settings.adapter.empty();
    classes_ = !is_fresh ? adapter_classes(settings.adapter, stored)
               : source == ClassesFrom::data
                   ? classes_in_data(settings, has_head_for(stored) ? std::optional{stored} : std::nullopt)
                   : stored;
    require(is_fresh || settings.pooling.value_or(classes_->pooling) == classes_->pooling,
            "--pooling disagrees with the adapter in ", settings.adapter);
    classes_->pooling = settings.pooling.value_or(classes_->pooling);
}

bool ModelFiles::has_head_for(const Classes& classes) const {
    return classes.count() >= 2 && encoder_config(ModelConfig{folder_}, classes).stored_head;
}

void ModelFiles::require_trained_head(const Settings& settings) const {
    require(!classifies_ || !settings.adapter.empty() || has_head_for(classes_.value()), name_,
            " has no trained classifier; name one with --adapter");
}

StoredTraits ModelFiles::stored_traits() const {
    if (!has_weights()) return {.bf16 = ModelConfig{folder_}.is_bf16()};
    const Safetensors tensors = Safetensors::in_folder(folder_);
    StoredTraits traits{.bf16 = true, .pooler = false};
    for (const std::string& name : tensors.names()) {
        const TensorInfo& info = *tensors.find(name);
        const bool wide = info.dtype == DType::f32 || info.dtype == DType::f16 || info.dtype == DType::f64;
        if (wide && info.shape.size() == 2) traits.bf16 = false;
        if (name.ends_with("pooler.dense.weight")) traits.pooler = true;
    }
    return traits;
}

void ModelFiles::fetch_tokenizer() {
    needs_.tokenizer = true;
    folder_ = resolve_model(name_, needs_);
}

bool ModelFiles::has_weights() const {
    return path_exists(folder_ / weights_file) || path_exists(folder_ / shard_index_file);
}

void ModelFiles::fetch_weights() {
    needs_.weights = true;
    folder_ = resolve_model(name_, needs_);
}

const TextFormat& ModelFiles::text() {
    if (!text_) {
        fetch_tokenizer();
        text_.emplace(folder_, text_options_);
    }
    return *text_;
}

std::vector<Token> ModelFiles::stop_tokens() {
    std::vector<Token> stops = text().stop_tokens();
    for (const Token id : ModelConfig{folder_}.end_tokens()) stops.push_back(id);
    return stops;
}

}  // namespace graft::cli
