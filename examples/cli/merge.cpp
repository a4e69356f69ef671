// The two ways out of PEFT's format: a whole transformers model, and a GGUF adapter.
#include <fmt/core.h>

#include <graft/io/export_gguf.hpp>
#include <graft/io/save_model.hpp>

#include "setup.hpp"
#include "verbs.hpp"

namespace graft::cli {
namespace {

/// So that `eval` and `generate` prompt the merged model as its adapter was trained.
void record_prompt_format(const Settings& settings) {
    const auto record = std::filesystem::path{settings.adapter} / settings_file;
    if (!path_exists(record)) return;
    const Settings trained = parse_settings(read_flags(record, train));
    std::string text = "# The format of the rows that this model was tuned on.\n";
    for (const char* name : format_flags) {
        if (const std::string value = show_flag(trained, name); !value.empty())
            text += message(name, " = ", value, '\n');
    }
    write_file(std::filesystem::path{settings.out} / settings_file, text);
}

}  // namespace

void run_merge(const Settings& settings, Console& console) {
    const std::filesystem::path out = settings.out;
    require(!path_exists(out) || (std::filesystem::is_directory(out) && std::filesystem::is_empty(out)), "--out ", out,
            " must be a new or empty folder");
    ModelFiles model{settings};
    model.choose_classes(settings);
    model.fetch_tokenizer();
    const Rounding rounding = open_engine(settings, model)->save_model(out, settings.dtype);
    record_prompt_format(settings);
    if (model.classes() && model.classes()->pooling == Pooling::mean) console.note(mean_pooling_warning);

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
