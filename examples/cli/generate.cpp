#include "setup.hpp"
#include "verbs.hpp"

namespace graft::cli {

void run_generate(const Settings& settings, Console& console) {
    ModelFiles model{settings};
    const TextFormat& format = model.text();
    utf8::require_valid(settings.prompt, "--prompt");
    const std::vector<Token> prompt = format.prompt(settings.prompt);
    require(!prompt.empty(), "--prompt is empty, and the model has no start token to begin from");

    GenerateOptions options{settings.max_tokens, model.stop_tokens(), settings.sampling};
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
    if (!finished && !settings.json) console.note("(cut off at --max-tokens ", options.max_tokens, ')');
}

}  // namespace graft::cli
