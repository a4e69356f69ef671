// Turns texts, prompts and chats into the examples that a given model is trained on.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/core/error.hpp>
#include <graft/core/tokens.hpp>
#include <graft/text/chat_template.hpp>
#include <graft/text/tokenizer.hpp>
#include <graft/text/tokenizer_files.hpp>

namespace graft {

/// Only the format itself writes control tokens: data that spells one stays text. Threads may share a format.
class TextFormat {
public:
    struct Options {
        bool chat = true;  ///< False ignores the model's chat template.
        /// The date that a template writes as today's, such as "2024-07-26". Fix it, or tokens change from day to day.
        std::string date{};
    };

    explicit TextFormat(const std::filesystem::path& model_folder) : TextFormat(model_folder, Options{}) {}
    explicit TextFormat(const std::filesystem::path& model_folder, const Options& options)
        : TextFormat(tokenization::TokenizerFiles{model_folder}, options) {}

    bool has_chat_template() const { return template_.has_value(); }
    const Tokenizer& tokenizer() const { return tokenizer_; }
    std::optional<Token> end_token() const { return end_token_; }

    /// The tokens at which generation ends: the end token and, where it is another, the one that ends a turn.
    std::vector<Token> stop_tokens() const {
        std::vector<Token> stops;
        if (end_token_) stops.push_back(*end_token_);
        const std::vector<Token> labels = completion("Question", "Answer").labels;
        const auto stop =
            std::find_if(labels.rbegin(), labels.rend(), [&](Token id) { return tokenizer_.is_control(id); });
        if (stop != labels.rend() && *stop != end_token_) stops.push_back(*stop);
        return stops;
    }

    /// All of it is a target, and then the end token.
    Example text(std::string_view document) const {
        const std::vector<Token> ids = opening(document);
        Example example{ids, ids};
        add_end_token(example);
        return example;
    }

    /// One user and one assistant turn. Without a chat template: the two tokenized apart, and then the end token.
    Example completion(std::string_view question, std::string_view answer) const {
        if (template_)
            return chat(std::array{Message{"user", std::string{question}}, Message{"assistant", std::string{answer}}});
        Example example = without_targets(opening(question));
        for (const Token id : encode(answer)) add_target(example, id);
        add_end_token(example);
        return example;
    }

    /// The targets are the assistant's turns, each with the token that ends it.
    Example chat(std::span<const Message> messages) const {
        const jinja::Text rendered = render(messages, false);
        std::vector<std::size_t> positions;
        for (const auto& turn : template_->assistant_turns(messages, rendered)) {
            positions.insert(positions.end(), {turn.begin, turn.content_end, turn.limit});
        }
        const auto [ids, indices] = locate(rendered, positions);

        Example example = without_targets(ids);
        for (std::size_t i = 0; i < indices.size(); i += 3) {
            std::size_t stop = indices[i + 1];
            while (stop < indices[i + 2] && !tokenizer_.is_control(ids[stop])) ++stop;
            const bool closed = stop < indices[i + 2];
            // Where nothing closes the chat's last turn, the model would never learn to stop.
            const bool needs_end = !closed && indices[i + 2] == ids.size();
            const std::size_t end = closed ? stop + 1 : needs_end ? ids.size() : indices[i + 1];
            for (std::size_t index = indices[i]; index < end; ++index) example.labels[index] = ids[index];
            if (needs_end && i + 3 == indices.size()) add_end_token(example);
        }
        return example;
    }

    /// A text to classify, between the tokenizer's opening and closing tokens. One that would then have more than
    /// `max_tokens` loses its end, but not the closing token.
    Example classification(std::string_view document, Index max_tokens, std::optional<Token> class_label = {}) const {
        const std::vector<Token>& closing = tokenizer_.suffix();
        const Index room = max_tokens - std::ssize(closing);
        require(room > std::ssize(tokenizer_.prefix()), max_tokens, " tokens leave no room for a text");
        std::vector<Token> ids = opening(document);
        ids.resize(std::min<Index>(std::ssize(ids), room));
        ids.insert(ids.end(), closing.begin(), closing.end());
        return {.input_ids = std::move(ids), .class_label = class_label};
    }

    /// Ready for generation, in the format of completion().
    std::vector<Token> prompt(std::string_view question) const {
        return template_ ? prompt(std::array{Message{"user", std::string{question}}}) : opening(question);
    }

    /// Ready for generating the assistant's next turn, in the format of chat().
    std::vector<Token> prompt(std::span<const Message> messages) const {
        return locate(render(messages, true), {}).ids;
    }

private:
    TextFormat(const tokenization::TokenizerFiles& files, const Options& options)
        : tokenizer_(files.tokenizer()),
          template_(options.chat ? files.chat_template(options.date) : std::nullopt),
          end_token_(files.end_token(tokenizer_)) {}

    std::vector<Token> encode(std::string_view data) const {
        return tokenizer_.encode(data, {.surround = false, .literal = true});
    }

    /// The start token, where the tokenizer has one, and then the data.
    std::vector<Token> opening(std::string_view data) const {
        std::vector<Token> ids = encode(data);
        ids.insert(ids.begin(), tokenizer_.prefix().begin(), tokenizer_.prefix().end());
        return ids;
    }

    jinja::Text render(std::span<const Message> messages, bool add_generation_prompt) const {
        require(has_chat_template(), "messages need a chat template, and the model has none or it is turned off");
        require(!messages.empty(), "a chat has no messages");
        // Templates build control tokens such as <|user|> out of roles, so a role cannot be kept as text.
        for (const Message& turn : messages) {
            for (const Token id : tokenizer_.encode(turn.role, {.surround = false})) {
                require(!tokenizer_.is_control(id), "the role '", turn.role, "' spells a control token");
            }
        }
        return template_->render(messages, add_generation_prompt);
    }

    /// A template writes its own start token, so none is added.
    Tokenizer::Located locate(const jinja::Text& rendered, std::span<const std::size_t> positions) const {
        std::vector<ByteRange> contents;
        for (const jinja::Mark& mark : rendered.marks()) contents.push_back(mark.range);
        return tokenizer_.locate(rendered.bytes(), contents, positions);
    }

    static Example without_targets(const std::vector<Token>& ids) {
        return {ids, std::vector<Token>(ids.size(), ignored_label)};
    }

    static void add_target(Example& example, Token id) {
        example.input_ids.push_back(id);
        example.labels.push_back(id);
    }

    void add_end_token(Example& example) const {
        if (end_token_) add_target(example, *end_token_);
    }

    Tokenizer tokenizer_;
    std::optional<ChatTemplate> template_;
    std::optional<Token> end_token_;
};

}  // namespace graft
