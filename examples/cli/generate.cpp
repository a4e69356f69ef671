#include <array>
#include <set>

#include "row_tokens.hpp"
#include "setup.hpp"
#include "strings.hpp"
#include "verbs.hpp"

namespace graft::cli {
namespace {

/// --prompt is the value of the formats' one column, or a JSON object that has each of several.
nlohmann::json prompt_columns(const std::string& prompt, const FormatString& user, const FormatString& system) {
    std::set<std::string> names;
    for (const FormatString* format : {&user, &system}) {
        for (const std::string& column : format->columns()) names.insert(column_key(column));
    }
    if (names.size() == 1) return {{*names.begin(), prompt}};
    require(trim(prompt).starts_with('{'), "--prompt must be a JSON object with ",
            quote_names(Names{names.begin(), names.end()}),
            ", which --prompt-format and --system name; with both set to '', it is taken as it is");
    return parse_json(prompt, "--prompt", RepeatedKeys::refuse);
}

std::vector<Token> prompt_tokens(const Settings& settings, const TextFormat& format) {
    const DataOptions& given = settings.data_options;
    utf8::require_valid(given.prompt, "--prompt");
    const auto user = FormatString::column_or_format(settings.prompt_format.empty() ? "prompt" : settings.prompt_format,
                                                     "--prompt-format");
    const FormatString system{given.system, "--system"};
    const nlohmann::json columns = prompt_columns(given.prompt, user, system);
    const RowFields fields{columns, "--prompt"};
    const auto value_of = [&](const std::string& column) { return fields.scalar(column); };

    const std::array turns{Message{"system", system.fill(value_of)}, Message{"user", user.fill(value_of)}};
    if (turns[0].content.empty()) return format.prompt(turns[1].content);
    require_system_role(format);
    return format.prompt(turns);
}

}  // namespace

void run_generate(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    require(!model.classifies(), settings.model, " is a classifier and cannot generate; see graft predict");
    const TextFormat& format = model.text();
    const std::vector<Token> prompt = prompt_tokens(settings, format);
    require(!prompt.empty(), "--prompt is empty, and the model has no start token to begin from");

    // The last token made is never read, so it needs no position.
    const Index room = model.longest_example(std::ssize(prompt) + settings.max_tokens) - std::ssize(prompt) + 1;
    require(room > 0, "the prompt has ", prompt.size(), " tokens, more than this model has positions");
    GenerateOptions options{std::min(room, settings.max_tokens), model.stop_tokens(), settings.sampling};
    options.sampling.seed = settings.seed;
    if (options.sampling.temperature == 0 && (options.sampling.top_k > 0 || options.sampling.top_p < 1)) {
        console.note("--top-k and --top-p change nothing without a --temperature above 0");
    }

    TextStream stream{format.tokenizer()};
    std::string text;
    const auto emit = [&](const std::string& piece) {
        text += piece;
        if (!settings.json) console.write(piece);
    };
    const std::vector<Token> ids =
        open_engine(settings, model)->generate(prompt, options, [&](Token id) { emit(stream.push(id)); });
    emit(stream.finish());

    const bool finished = std::ssize(ids) < options.max_tokens;
    write_result(settings, {{"text", text}, {"token_ids", ids}, {"finished", finished}}, "", console);
    if (!finished && !settings.json) {
        console.note(room < settings.max_tokens ? "(cut off at the model's last position)"
                                                : message("(cut off at --max-tokens ", options.max_tokens, ')'));
    }
}

}  // namespace graft::cli
