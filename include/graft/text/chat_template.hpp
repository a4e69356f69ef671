// A model's chat template, and where in its output the assistant speaks.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/text/date.hpp>
#include <graft/text/jinja/template.hpp>
#include <graft/text/utf8.hpp>

namespace graft {

struct Message {
    std::string role;
    std::string content;
};

class ChatTemplate {
public:
    /// Variables such as bos_token, and their spellings.
    using NamedTokens = std::map<std::string, std::string>;

    /// An assistant's turn, as positions in the rendered chat.
    struct Turn {
        std::size_t begin;        ///< Where generation would start.
        std::size_t content_end;  ///< The token that ends the turn comes after this,
        std::size_t limit;        ///< and before this, where the next message's content starts.
    };

    /// `name` stands for the template in messages. `date`, such as "2024-07-26", stands in for the present.
    ChatTemplate(std::string_view source, std::string name, const NamedTokens& tokens = {}, std::string date = {})
        : template_(source, std::move(name)),
          variables_{{"tools", nullptr}, {"documents", nullptr}},
          date_(std::move(date)) {
        detail::time_at(date_);  // refuses a bad date even if the template never asks for it
        for (const auto& [variable, spelling] : tokens) variables_.emplace_back(variable, jinja::Text{spelling});
    }

    /// What apply_chat_template writes. Bytes from a message's content are marked with the message's index.
    jinja::Text render(std::span<const Message> messages, bool add_generation_prompt) const {
        jinja::List list;
        for (const auto& [role, content] : messages) {
            utf8::require_valid(role, "a role");
            utf8::require_valid(content, "a message");
            list.emplace_back(jinja::Dict{{"role", jinja::Text{role}}, {"content", jinja::Text{content, list.size()}}});
        }
        jinja::Dict variables = variables_;
        variables.emplace_back("messages", std::move(list));
        variables.emplace_back("add_generation_prompt", add_generation_prompt);
        return template_.render(variables, date_);
    }

    /// The assistant's turns in `rendered`, in order. Comparing the renderings of ever longer chats would not find
    /// them: Qwen3 rewrites earlier turns, and Mistral moves the system message to the last one.
    std::vector<Turn> assistant_turns(std::span<const Message> messages, const jinja::Text& rendered) const {
        const std::string cue = generation_cue(messages);
        const std::vector<jinja::Mark>& marks = rendered.marks();
        std::vector<Turn> turns;
        for (auto first = marks.begin(); first != marks.end();) {
            const auto next =
                std::find_if(first, marks.end(), [&](const auto& m) { return m.source != first->source; });
            if (is_assistant(messages[first->source])) {
                // What the template writes between the cue and the content, such as "<think>", is the model's to say.
                const ByteRange lead{first == marks.begin() ? 0 : (first - 1)->range.end, first->range.begin};
                const std::size_t found = lead.of(rendered.bytes()).rfind(cue);
                turns.push_back({.begin = found == std::string_view::npos ? lead.end : lead.begin + found + cue.size(),
                                 .content_end = (next - 1)->range.end,
                                 .limit = next == marks.end() ? rendered.size() : next->range.begin});
            }
            first = next;
        }
        return turns;
    }

private:
    static bool is_assistant(const Message& turn) { return turn.role == "assistant"; }

    /// What the template writes after a user's words to make the model answer, such as " [/INST]".
    std::string generation_cue(std::span<const Message> messages) const {
        const auto question =
            std::find_if(messages.begin(), messages.end(), [](const auto& m) { return m.role == "user"; });
        if (question == messages.end()) return {};
        const jinja::Text prompt = render({messages.begin(), question + 1}, true);
        return prompt.marks().empty() ? "" : std::string{prompt.bytes().substr(prompt.marks().back().range.end)};
    }

    jinja::Template template_;
    jinja::Dict variables_;
    std::string date_;
};

}  // namespace graft
