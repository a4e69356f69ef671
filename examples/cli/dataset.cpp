#include "dataset.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include <graft/train/data_order.hpp>

#include "class_labels.hpp"
#include "machine.hpp"
#include "row_tokens.hpp"

namespace graft::cli {
namespace {

/// What precedes an example's ids and labels in the spool.
struct RecordHead {
    Index line;
    /// ignored_label if it has none.
    Token class_label;
    Token label_count;
};

}  // namespace

void Dataset::add(const Example& example, Index line) {
    const RecordHead head{line, example.class_label.value_or(ignored_label), static_cast<Token>(example.labels.size())};
    const Index offset = spool_->append(std::as_bytes(std::span{&head, 1}));
    spool_->append(std::as_bytes(std::span{example.input_ids}));
    spool_->append(std::as_bytes(std::span{example.labels}));
    entries_.push_back(
        {offset, static_cast<std::int32_t>(example.input_ids.size()), static_cast<std::int32_t>(example.targets())});
}

Index Dataset::tokens() const {
    return std::transform_reduce(entries_.begin(), entries_.end(), Index{0}, std::plus<Index>{},
                                 std::mem_fn(&Entry::length));
}

Index Dataset::targets() const {
    return std::transform_reduce(entries_.begin(), entries_.end(), Index{0}, std::plus<Index>{},
                                 std::mem_fn(&Entry::targets));
}

Index Dataset::longest() const { return empty() ? 0 : std::ranges::max_element(entries_, {}, &Entry::length)->length; }

Dataset::Record Dataset::read(Index i) const {
    Index offset = entries_[i].offset;
    const auto take = [&](auto values) {
        spool_->read(offset, std::as_writable_bytes(values));
        offset += static_cast<Index>(values.size_bytes());
    };
    RecordHead head{};
    take(std::span{&head, 1});
    Example example{std::vector<Token>(length(i)), std::vector<Token>(head.label_count)};
    take(std::span{example.input_ids});
    take(std::span{example.labels});
    if (head.class_label != ignored_label) example.class_label = head.class_label;
    return {std::move(example), head.line};
}

std::vector<Example> Dataset::examples(std::span<const Index> indices) const {
    std::vector<Example> some;
    for (const Index i : indices) some.push_back(example(i));
    return some;
}

std::vector<Example> Dataset::run(Index first, Index count) const {
    std::vector<Example> some;
    for (Index i = first; i < std::min(first + count, size()); ++i) some.push_back(example(i));
    return some;
}

std::uint64_t Dataset::fingerprint() const {
    // FNV-1a. Checkpoints record it, so it must not change.
    std::uint64_t hash = 0xcbf29ce484222325;
    const auto mix = [&](Token value) {
        for (int shift = 0; shift < 32; shift += 8) hash = (hash ^ (value >> shift & 0xff)) * 0x100000001b3;
    };
    for (Index i = 0; i < size(); ++i) {
        const Example each = example(i);
        mix(entries_[i].length);
        mix(each.class_label.value_or(ignored_label));
        std::ranges::for_each(each.input_ids, mix);
        std::ranges::for_each(each.labels, mix);
    }
    return hash;
}

Dataset read_dataset(const std::filesystem::path& path, ModelFiles& model, const Settings& settings, Console& console,
                     Labels labels) {
    Dataset data;
    Tally cut;
    Tally without_target;
    const bool labelled = model.classifies() && labels == Labels::needed;
    RowReader reader{path, labelled ? with_labels(settings.data_options) : settings.data_options};
    const Index seq = model.longest_example(settings.seq);
    const Index threads = settings.threads.value_or(allowed_cores());
    for (std::vector<NumberedRow> rows; !(rows = next_rows(reader)).empty();) {
        std::vector<Example> examples = tokenize_rows(rows, model, threads);
        for (std::size_t i = 0; i < rows.size(); ++i) {
            Example& example = examples[i];
            if (std::ssize(example.input_ids) > seq) {
                cut.add(rows[i].line);
                if (example.class_label) example.input_ids[seq - 1] = example.input_ids.back();  // the closing token
                example.input_ids.resize(seq);
                if (!example.labels.empty()) example.labels.resize(seq);
            }
            if (example.targets() == 0) without_target.add(rows[i].line);
            data.plain_text &= std::holds_alternative<TextRow>(rows[i].row);
            data.add(example, rows[i].line);
        }
    }

    const auto report = [&](const Tally& tally, const auto&... what) {
        if (tally.count > 0) console.note(path, ": ", what..., " (the first on line ", tally.first_line, ')');
    };
    for (const auto& [reason, tally] : reader.left_out()) {
        report(tally, "left out ", counted(tally.count, "row"), ' ', reason);
    }
    report(reader.unused_system(), "a column named system is no system message unless --system '{system}' says so");
    require(!data.empty(), path, " has no rows");
    const std::string of_all = " of " + counted(data.size(), "example");
    report(cut, with_commas(cut.count), of_all,
           seq == settings.seq ? " cut to --seq " : " cut to the model's limit of ", seq);
    report(without_target, with_commas(without_target.count), of_all, " left with no target token, and not used");
    return data;
}

Dataset read_usable_dataset(const std::filesystem::path& path, ModelFiles& model, const Settings& settings,
                            Console& console) {
    Dataset data = read_dataset(path, model, settings, console);
    data.extract([&](Index i) { return data.targets(i) == 0; });
    require(!data.empty(), path, ": no example has a target token within --seq ", settings.seq,
            "; graft tokenize shows what is trained on");
    return data;
}

Dataset hold_out(Dataset& data, const Settings& settings) {
    const Index total = data.size();
    const double share = settings.holdout.value_or(0);
    if (share == 0) return {};
    const Index count = std::max<Index>(std::llround(share * total), 1);
    require(count < total, "--holdout ", share, " of ", counted(total, "example"), " leaves none to train on");

    DataOrder order{total, total, Rng{static_cast<std::uint64_t>(settings.seed)}.fork("holdout").bits(),
                    !settings.no_shuffle};
    std::vector<bool> held(total);
    for (const Index index : order.examples_of(0).last(count)) held[index] = true;
    return data.extract([&](Index i) -> bool { return held[i]; });
}

Index count_tokens(std::span<const Example> examples) {
    Index tokens = 0;
    for (const Example& example : examples) tokens += std::ssize(example.input_ids);
    return tokens;
}

}  // namespace graft::cli
