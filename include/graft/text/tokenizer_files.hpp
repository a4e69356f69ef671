// The files of a model folder that concern text, read as transformers reads them.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <graft/io/files.hpp>
#include <graft/text/chat_template.hpp>
#include <graft/text/tokenizer.hpp>
#include <graft/text/tokenizer/component.hpp>

namespace graft::tokenization {

class TokenizerFiles {
public:
    explicit TokenizerFiles(std::filesystem::path folder)
        : folder_(std::move(folder)), config_(read_if_present("tokenizer_config.json")) {
        // The older file counts only where the newer way of listing added tokens is absent.
        if (!config()["added_tokens_decoder"]) config_.update(read_if_present("special_tokens_map.json"));
        for (const char* name :
             {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
            if (const JsonField token = config()[name]) named_[name] = spelling(token);
        }
    }

    /// tokenizer.json, with the tokens that only the other files add or mark as special.
    Tokenizer tokenizer() const {
        const std::filesystem::path path = folder_ / "tokenizer.json";
        require(path_exists(path) || !path_exists(folder_ / "tokenizer.model"), folder_,
                " has a tokenizer.model but no tokenizer.json; write one with transformers: "
                "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)");
        nlohmann::json contents = read_json(path);
        const JsonField spec{contents, path.string()};
        std::map<std::string, std::size_t> places;
        std::size_t index = 0;
        for (const JsonField& token : spec["added_tokens"].elements()) places.emplace(token["content"].text(), index++);
        // transformers sets these for each call, whatever the file says.
        contents.erase("truncation");
        contents.erase("padding");

        nlohmann::json& added = contents["added_tokens"];
        const auto entry_for = [&](const JsonField& token) -> nlohmann::json& {
            const auto [place, is_new] = places.try_emplace(spelling(token), added.size());
            if (is_new)
                added.push_back(token.json().is_object() ? token.json() : nlohmann::json{{"content", token.text()}});
            return added[place->second];
        };
        for (const JsonField& token : numbered_tokens()) entry_for(token).update(token.object());
        for (const auto& entry : named_) entry_for(config()[entry.first])["special"] = true;
        for (const char* name : {"additional_special_tokens", "extra_special_tokens"}) {
            if (!config()[name].json().is_array()) continue;
            for (const JsonField& token : config()[name].elements()) entry_for(token)["special"] = true;
        }
        return {contents, path.string()};
    }

    std::optional<ChatTemplate> chat_template() const {
        if (const std::filesystem::path path = folder_ / "chat_template.jinja"; path_exists(path)) {
            return ChatTemplate{read_file(path), path.string(), named_};
        }
        const JsonField field = config()["chat_template"];
        if (!field) return std::nullopt;
        const std::string name = message("the chat template in ", folder_ / "tokenizer_config.json");
        if (!field.json().is_array()) return ChatTemplate{field.text(), name, named_};
        for (const JsonField& entry : field.elements()) {
            if (entry["name"].text() == "default") return ChatTemplate{entry["template"].text(), name, named_};
        }
        field.refuse("no template is named default");
    }

    std::optional<Token> end_token(const Tokenizer& tokenizer) const {
        if (const auto named = named_.find("eos_token"); named != named_.end()) return tokenizer.find(named->second);
        // GPT-2's files name no end token; only its model's do.
        const nlohmann::json model = read_if_present("config.json");
        const JsonField ids = JsonField{model, (folder_ / "config.json").string()}["eos_token_id"];
        if (ids.json().empty()) return std::nullopt;
        const Token id = (ids.json().is_array() ? ids.elements().front() : ids).number();
        ids.expect(id < tokenizer.size(), "no token has the id ", id);
        return id;
    }

private:
    JsonField config() const { return {config_, (folder_ / "tokenizer_config.json").string()}; }

    nlohmann::json read_if_present(const char* name) const {
        const std::filesystem::path path = folder_ / name;
        if (!path_exists(path)) return nlohmann::json::object();
        nlohmann::json contents = read_json(path);
        require(contents.is_object(), path, ": expected an object");
        return contents;
    }

    static std::string spelling(const JsonField& token) {
        return (token.json().is_object() ? token["content"] : token).text();
    }

    /// The entries of added_tokens_decoder, by increasing id.
    std::vector<JsonField> numbered_tokens() const {
        const JsonField table = config()["added_tokens_decoder"];
        if (!table) return {};
        std::vector<std::string> ids;
        for (const auto& entry : table.object()) ids.push_back(entry.first);
        // The keys are in alphabetical order, which is numerical among those of one length.
        std::stable_sort(ids.begin(), ids.end(), [](const auto& a, const auto& b) { return a.size() < b.size(); });
        std::vector<JsonField> tokens;
        tokens.reserve(ids.size());
        for (const std::string& id : ids) tokens.push_back(table[id]);
        return tokens;
    }

    std::filesystem::path folder_;
    nlohmann::json config_;
    ChatTemplate::NamedTokens named_;
};

}  // namespace graft::tokenization
