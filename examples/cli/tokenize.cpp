#include "dataset.hpp"
#include "setup.hpp"
#include "verbs.hpp"

namespace graft::cli {
namespace {

/// What `spell` makes of each token, with each run of targets between ⟦ and ⟧.
template <std::invocable<Token> Spell>
std::string mark_targets(const Example& example, std::string_view separator, Spell spell) {
    const auto is_target = [&](Index i) {
        return i > 0 && i < std::ssize(example.labels) && example.labels[i] != ignored_label;
    };
    std::string text;
    for (Index i = 0; i < std::ssize(example.input_ids); ++i) {
        text += message(i > 0 ? separator : "", is_target(i) && !is_target(i - 1) ? "⟦" : "",
                        spell(example.input_ids[i]), is_target(i) && !is_target(i + 1) ? "⟧" : "");
    }
    return text;
}

std::string describe_example(const Example& example, Index line, ModelFiles& model) {
    std::string text = message("line ", line, ": ", counted(std::ssize(example.input_ids), "token"), ", ",
                               example.class_label ? "class " + model.classes()->labels[*example.class_label]
                                                   : counted(example.targets(), "target"),
                               '\n', mark_targets(example, " ", [](Token id) { return message(id); }), '\n');
    if (!path_exists(model.folder() / "tokenizer.json")) return text;
    TextStream stream{model.text().tokenizer()};
    text += mark_targets(example, "", [&](Token id) { return stream.push(id); });
    return text + stream.finish() + '\n';
}

}  // namespace

void run_tokenize(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    model.choose_classes(settings, ModelFiles::ClassesFrom::data);
    const Dataset data = read_dataset(settings.data, model, settings, console);
    for (Index i = 0; i < data.size(); ++i) {
        const Example example = data.example(i);
        nlohmann::json row{{"input_ids", example.input_ids}};
        row.update(example.class_label ? nlohmann::json{{"label", *example.class_label}}
                                       : nlohmann::json{{"labels", example.labels}});
        write_result(settings, row, settings.json ? "" : describe_example(example, data.line(i), model), console);
    }
}

}  // namespace graft::cli
