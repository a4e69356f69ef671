// From the rows of a file to the examples that a model sees.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "console.hpp"
#include "model_files.hpp"
#include "spool.hpp"

namespace graft::cli {

/// Examples in a Spool, of which memory holds 16 bytes each.
class Dataset {
public:
    /// `line` is where the file has it.
    void add(const Example& example, Index line);

    Index size() const { return std::ssize(entries_); }
    bool empty() const { return entries_.empty(); }

    /// An example's tokens and targets, counted without reading it.
    Index length(Index i) const { return entries_[i].length; }
    Index targets(Index i) const { return entries_[i].targets; }

    Index tokens() const;
    Index targets() const;
    Index longest() const;

    Example example(Index i) const { return read(i).example; }
    std::vector<Example> examples(std::span<const Index> indices) const;
    /// At most `count` consecutive examples.
    std::vector<Example> run(Index first, Index count) const;
    Index line(Index i) const { return read(i).line; }

    /// A hash of all ids and labels, in order. It reads every example.
    std::uint64_t fingerprint() const;

    /// Moves the examples whose index is `chosen` into the result. Both parts keep their order.
    template <std::predicate<Index> Chosen>
    Dataset extract(Chosen chosen) {
        Dataset taken;
        taken.plain_text = plain_text;
        taken.spool_ = spool_;
        Index kept = 0;
        for (Index i = 0; i < size(); ++i) (chosen(i) ? taken.entries_.emplace_back() : entries_[kept++]) = entries_[i];
        entries_.resize(kept);
        return taken;
    }

    /// Whether every row is a "text", which no chat template touches.
    bool plain_text = true;

private:
    struct Entry {
        Index offset;
        std::int32_t length;
        std::int32_t targets;
    };

    struct Record {
        Example example;
        Index line;
    };

    Record read(Index i) const;

    std::shared_ptr<Spool> spool_ = std::make_shared<Spool>();
    std::vector<Entry> entries_;
};

/// Whether a classifier's rows must say their class.
enum class Labels { needed, unwanted };

/// An example for every row, cut to --seq tokens. Reports those that were cut, and those that have no target.
Dataset read_dataset(const std::filesystem::path& path, ModelFiles& model, const Settings& settings, Console& console,
                     Labels labels = Labels::needed);

/// The same without the examples that have no target. At least one is left.
Dataset read_usable_dataset(const std::filesystem::path& path, ModelFiles& model, const Settings& settings,
                            Console& console);

/// Moves the share --holdout of `data` into the result: a random part, or with --no-shuffle the last.
Dataset hold_out(Dataset& data, const Settings& settings);

Index count_tokens(std::span<const Example> examples);

}  // namespace graft::cli
