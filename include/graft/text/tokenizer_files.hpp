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
#include <graft/text/vocabulary_file.hpp>

namespace graft::tokenization {

class TokenizerFiles {
public:
    explicit TokenizerFiles(std::filesystem::path folder)
        : folder_(std::move(folder)), config_(read_if_present("tokenizer_config.json")) {
        // The older file counts only where the newer way of listing added tokens is absent.
        if (!config()["added_tokens_decoder"]) config_.update(read_if_present("special_tokens_map.json"));
        family_ = path_exists(folder_ / "tokenizer.json") || !path_exists(folder_ / "vocab.txt") ? "" : read_family();
        if (family_ == "bert") {
            named_ = {{"cls_token", "[CLS]"},
                      {"sep_token", "[SEP]"},
                      {"unk_token", "[UNK]"},
                      {"pad_token", "[PAD]"},
                      {"mask_token", "[MASK]"}};
        } else if (family_ == "esm") {
            named_ = {{"cls_token", "<cls>"},
                      {"eos_token", "<eos>"},
                      {"unk_token", "<unk>"},
                      {"pad_token", "<pad>"},
                      {"mask_token", "<mask>"}};
        }
        for (const auto& [name, token] : named_) config_.emplace(name, token);
        for (const char* name :
             {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
            if (const JsonField token = config()[name]) named_[name] = spelling(token);
        }
    }

    /// tokenizer.json or else vocab.txt, with the tokens that only the other files add or mark as special.
    Tokenizer tokenizer() const {
        const std::filesystem::path path = folder_ / (family_.empty() ? "tokenizer.json" : "vocab.txt");
        require(path_exists(path) || !path_exists(folder_ / "tokenizer.model"), folder_,
                " has a tokenizer.model but no tokenizer.json; write one with transformers: "
                "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)");
        Tables tables;
        nlohmann::json contents = family_.empty() ? tables.read(path) : from_vocabulary(path);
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
        for (const auto& entry : named_) {
            if (const JsonField token = config()[entry.first]) entry_for(token)["special"] = true;
        }
        for (const char* name : {"additional_special_tokens", "extra_special_tokens"}) {
            if (!config()[name].json().is_array()) continue;
            for (const JsonField& token : config()[name].elements()) entry_for(token)["special"] = true;
        }
        return {contents, path.string(), std::move(tables)};
    }

    std::optional<ChatTemplate> chat_template(const std::string& date) const {
        if (const std::filesystem::path path = folder_ / "chat_template.jinja"; path_exists(path)) {
            return ChatTemplate{read_file(path), path.string(), named_, date};
        }
        const JsonField field = config()["chat_template"];
        if (!field) return std::nullopt;
        const std::string name = message("the chat template in ", folder_ / "tokenizer_config.json");
        if (!field.json().is_array()) return ChatTemplate{field.text(), name, named_, date};
        for (const JsonField& entry : field.elements()) {
            if (entry["name"].text() == "default") return ChatTemplate{entry["template"].text(), name, named_, date};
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

    /// Whose rules a lone vocab.txt is read by: the tokenizer's class says, or else the model's type.
    std::string read_family() const {
        const nlohmann::json model = read_if_present("config.json");
        const JsonField type = JsonField{model, (folder_ / "config.json").string()}["model_type"];
        const std::string name = config()["tokenizer_class"].text(type.text("bert"));
        if (name == "BertTokenizer" || name == "BertTokenizerFast" || name == "bert") return "bert";
        require(name == "EsmTokenizer" || name == "esm", folder_, ": the vocab.txt of ", name,
                " is not supported; those of BERT and ESM are");
        return "esm";
    }

    nlohmann::json from_vocabulary(const std::filesystem::path& path) const {
        require(config()["added_tokens_decoder"] || read_if_present("added_tokens.json").empty(), folder_,
                ": added_tokens.json is not supported; save the tokenizer again with transformers");
        const nlohmann::json ids = read_vocabulary(path);
        const nlohmann::json spellings = named_;
        const JsonField tokens{spellings, (folder_ / "tokenizer_config.json").string()};
        return family_ == "esm" ? esm_tokenizer(ids, tokens) : bert_tokenizer(ids, tokens, config());
    }

    static std::string spelling(const JsonField& token) {
        return (token.json().is_object() ? token["content"] : token).text();
    }

    /// The entries of added_tokens_decoder, by increasing id.
    std::vector<JsonField> numbered_tokens() const {
        const JsonField table = config()["added_tokens_decoder"];
        if (!table) return {};
        table.expect(table.object().size() <= JsonField::max_elements, "more than ", JsonField::max_elements,
                     " tokens");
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
    std::string family_;  // empty unless there is only a vocab.txt
    ChatTemplate::NamedTokens named_;
};

}  // namespace graft::tokenization
