#include "dataset.hpp"

#include <algorithm>
#include <cmath>

#include <graft/train/data_order.hpp>

#include "rows.hpp"

namespace graft::cli {
namespace {

Example to_example(Row row, ModelFiles& model, const std::string& where) {
    if (auto* tokens = std::get_if<Example>(&row)) return std::move(*tokens);
    const TextFormat& format = model.text();
    try {
        if (const auto* text = std::get_if<TextRow>(&row)) return format.text(text->text);
        if (const auto* pair = std::get_if<CompletionRow>(&row))
            return format.completion(pair->prompt, pair->completion);
        return format.chat(std::get<ChatRow>(row).messages);
    } catch (const Error& error) {
        raise(error.fault(), message(where, ": ", error.what()));
    }
}

/// Counts the examples that share a trait, and remembers where the first was.
struct Tally {
    Index count = 0;
    Index first_line = 0;

    void add(Index line) {
        if (count++ == 0) first_line = line;
    }
};

/// Moves the examples whose index is `chosen` out of `data`. Both parts keep their order.
template <std::predicate<Index> Chosen>
Dataset extract_examples(Dataset& data, Chosen chosen) {
    Dataset taken{{}, {}, data.plain_text};
    Dataset kept = taken;
    for (Index i = 0; i < std::ssize(data.examples); ++i) {
        Dataset& part = chosen(i) ? taken : kept;
        part.examples.push_back(std::move(data.examples[i]));
        part.lines.push_back(data.lines[i]);
    }
    data = std::move(kept);
    return taken;
}

}  // namespace

Dataset read_dataset(const std::filesystem::path& path, ModelFiles& model, Index seq, Console& console) {
    Dataset data;
    Tally cut;
    Tally without_target;
    for (JsonlReader reader{path}; auto next = reader.next();) {
        const std::string where = message(path, ", line ", next->line);
        data.plain_text &= std::holds_alternative<TextRow>(next->row);
        Example example = to_example(std::move(next->row), model, where);
        for (std::vector<Token>* ids : {&example.input_ids, &example.labels}) {
            for (const Token id : *ids) {
                require(id < model.vocabulary(), where, ": the token id ", id, " is outside the model's vocabulary of ",
                        model.vocabulary());
            }
        }
        if (std::ssize(example.input_ids) > seq) {
            cut.add(next->line);
            example = {{example.input_ids.begin(), example.input_ids.begin() + seq},
                       {example.labels.begin(), example.labels.begin() + seq}};
        }
        if (example.targets() == 0) without_target.add(next->line);
        data.examples.push_back(std::move(example));
        data.lines.push_back(next->line);
    }
    require(!data.examples.empty(), path, " has no rows");

    const auto report = [&](const Tally& tally, std::string_view trait) {
        if (tally.count == 0) return;
        console.note(path, ": ", with_commas(tally.count), " of ", counted(std::ssize(data.examples), "example"), ' ',
                     trait, " (the first on line ", tally.first_line, ')');
    };
    report(cut, message("cut to --seq ", seq));
    report(without_target, "left with no target token, and not used");
    return data;
}

Dataset read_usable_dataset(const std::filesystem::path& path, ModelFiles& model, Index seq, Console& console) {
    Dataset data = read_dataset(path, model, seq, console);
    extract_examples(data, [&](Index i) { return data.examples[i].targets() == 0; });
    require(!data.examples.empty(), path, ": no example has a target token within --seq ", seq,
            "; graft tokenize shows what is trained on");
    return data;
}

Dataset hold_out(Dataset& data, const Settings& settings) {
    const Index total = std::ssize(data.examples);
    const double share = settings.holdout.value_or(0);
    if (share == 0) return {};
    const Index count = std::max<Index>(std::llround(share * total), 1);
    require(count < total, "--holdout ", share, " of ", counted(total, "example"), " leaves none to train on");

    DataOrder order{total, total, Rng{static_cast<std::uint64_t>(settings.seed)}.fork("holdout").bits(),
                    !settings.no_shuffle};
    std::vector<bool> held(total);
    for (const Index index : order.examples_of(0).last(count)) held[index] = true;
    return extract_examples(data, [&](Index i) -> bool { return held[i]; });
}

Index count_tokens(std::span<const Example> examples) {
    Index tokens = 0;
    for (const Example& example : examples) tokens += std::ssize(example.input_ids);
    return tokens;
}

}  // namespace graft::cli
