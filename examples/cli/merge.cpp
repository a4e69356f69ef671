// The two ways out of PEFT's format: a whole transformers model, and a GGUF adapter.
#include <fmt/core.h>

#include <graft/io/export_gguf.hpp>
#include <graft/io/save_model.hpp>

#include "setup.hpp"
#include "verbs.hpp"

namespace graft::cli {

void run_merge(const Settings& settings, Console& console) {
    const std::filesystem::path out = settings.out;
    require(!path_exists(out) || (std::filesystem::is_directory(out) && std::filesystem::is_empty(out)), "--out ", out,
            " must be a new or empty folder");
    ModelFiles model{settings};
    model.choose_classes(settings);
    model.fetch_tokenizer();
    const Rounding rounding = open_engine(settings, model)->save_model(out, settings.dtype);

    nlohmann::json result{{"out", harmless(settings.out)}};
    std::string text = message("the merged model is in ", out);
    if (settings.dtype != DType::f32) {
        result["rounding_error"] = rounding.relative();
        text += fmt::format("; rounding it changed the weights by {:.1f}% as much as the fine-tune did",
                            100 * rounding.relative());
    }
    write_result(settings, result, text, console);
}

void run_export(const Settings& settings, Console& console) {
    const ModelFiles model{settings};
    const Index layers = export_gguf(settings.adapter, model.folder(), settings.out);
    write_result(settings, {{"out", harmless(settings.out)}, {"layers", layers}},
                 message("an adapter of ", counted(layers, "layer"), " is in ", settings.out), console);
}

}  // namespace graft::cli
