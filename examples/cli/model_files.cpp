#include "model_files.hpp"

#include <graft/io/model_config.hpp>
#include <graft/io/safetensors_index.hpp>

namespace graft::cli {

ModelFiles::ModelFiles(const Settings& settings)
    : name_(settings.model),
      text_options_{.chat = !settings.no_chat, .date = settings.date},
      folder_(resolve_model(name_, needs_)),
      vocabulary_(ModelConfig{folder_}.decoder().vocabulary) {}

bool ModelFiles::has_weights() const {
    return path_exists(folder_ / weights_file) || path_exists(folder_ / shard_index_file);
}

void ModelFiles::fetch_weights() {
    needs_.weights = true;
    folder_ = resolve_model(name_, needs_);
}

const TextFormat& ModelFiles::text() {
    if (!text_) {
        needs_.tokenizer = true;
        folder_ = resolve_model(name_, needs_);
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
