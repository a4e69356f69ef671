#include "row_tokens.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <future>

#include "class_labels.hpp"

namespace graft::cli {
namespace {

constexpr std::size_t max_rows_at_once = 4096;
constexpr std::size_t max_bytes_at_once = std::size_t{1} << 20;

struct RowBytes {
    std::size_t operator()(const TextRow& row) const { return row.text.size(); }
    std::size_t operator()(const CompletionRow& row) const { return row.prompt.size() + row.completion.size(); }
    std::size_t operator()(const LabelledRow& row) const {
        return row.text.size() + row.input_ids.size() * sizeof(Token);
    }
    std::size_t operator()(const Example& row) const { return row.input_ids.size() * sizeof(Token); }
    std::size_t operator()(const ChatRow& row) const {
        std::size_t bytes = 0;
        for (const Message& turn : row.messages) bytes += turn.content.size();
        return bytes;
    }
};

struct RowTokens {
    /// Null if every row has its tokens already.
    const TextFormat* format;

    Example operator()(const TextRow& row) const { return format->text(row.text); }
    Example operator()(const CompletionRow& row) const { return format->completion(row.prompt, row.completion); }
    Example operator()(const LabelledRow&) const { fail("--label is for classification, not for a language model"); }
    Example operator()(const Example& row) const { return row; }
    Example operator()(const ChatRow& row) const {
        if (row.messages.front().role == "system") require_system_role(*format);
        return format->chat(row.messages);
    }
};

/// A row that has no label gets class 0, which only `predict` accepts.
struct ClassifierTokens {
    const TextFormat* format;
    const ClassIndex& classes;

    Example of(std::string_view text, Token label) const {
        return format->classification(text, std::numeric_limits<Token>::max(), label);
    }

    Example operator()(const TextRow& row) const { return of(row.text, 0); }
    Example operator()(const Example& row) const { return {row.input_ids, {}, 0}; }
    Example operator()(const LabelledRow& row) const {
        return row.input_ids.empty() ? of(row.text, classes.at(row.label))
                                     : Example{row.input_ids, {}, classes.at(row.label)};
    }
    Example operator()(const auto&) const {
        fail("a classifier reads a text, not a prompt and its answer; choose a column with --text");
    }
};

Example to_example(const NumberedRow& row, const TextFormat* format, const std::optional<ClassIndex>& classes,
                   Index vocabulary) {
    try {
        Example example =
            classes ? std::visit(ClassifierTokens{format, *classes}, row.row) : std::visit(RowTokens{format}, row.row);
        for (const std::vector<Token>* ids : {&example.input_ids, &example.labels}) {
            for (const Token id : *ids) {
                require(id < vocabulary, "the token id ", id, " is outside the model's vocabulary of ", vocabulary);
            }
        }
        return example;
    } catch (const Error& error) {
        throw_error(error.fault(), message(row.where, ": ", error.what()));
    }
}

}  // namespace

void require_system_role(const TextFormat& format) {
    require(format.has_chat_template(),
            "a system message needs a chat template, and the model has none or it is turned off; "
            "make the message part of --prompt");
}

std::vector<NumberedRow> next_rows(RowReader& reader) {
    std::vector<NumberedRow> rows;
    for (std::size_t bytes = 0; rows.size() < max_rows_at_once && bytes < max_bytes_at_once;) {
        auto next = reader.next();
        if (!next) break;
        bytes += std::visit(RowBytes{}, next->row);
        rows.push_back(std::move(*next));
    }
    return rows;
}

std::vector<Example> tokenize_rows(std::span<const NumberedRow> rows, ModelFiles& model, Index threads) {
    const auto has_tokens = [](const NumberedRow& row) {
        const auto* const labelled = std::get_if<LabelledRow>(&row.row);
        return std::holds_alternative<Example>(row.row) || (labelled != nullptr && !labelled->input_ids.empty());
    };
    const auto classes = model.classes() ? std::optional{ClassIndex{*model.classes()}} : std::nullopt;
    const TextFormat* const format = std::ranges::all_of(rows, has_tokens) ? nullptr : &model.text();

    std::vector<Example> examples(rows.size());
    std::vector<std::exception_ptr> errors(rows.size());
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
        for (std::size_t i = next++; i < rows.size(); i = next++) {
            try {
                examples[i] = to_example(rows[i], format, classes, model.vocabulary());
            } catch (...) {
                errors[i] = std::current_exception();
                next = rows.size();  // every earlier row has been taken already
            }
        }
    };
    std::vector<std::future<void>> others(std::clamp<Index>(std::ssize(rows), 1, threads) - 1);
    for (auto& other : others) other = std::async(std::launch::async, work);
    work();
    for (auto& other : others) other.get();
    for (const std::exception_ptr& error : errors) {
        if (error) std::rethrow_exception(error);
    }
    return examples;
}

}  // namespace graft::cli
