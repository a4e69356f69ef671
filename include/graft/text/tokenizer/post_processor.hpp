// The last stage of a tokenizer: the tokens that it puts around a whole text.
#pragma once

#include <vector>

#include <graft/core/tokens.hpp>
#include <graft/text/tokenizer/spec.hpp>

namespace graft::tokenization {

struct PostProcessor {
    std::vector<Token> prefix;
    std::vector<Token> suffix;

    PostProcessor(const Spec& spec, Token id_count) {
        for (const Spec& step : spec.steps("processors")) {
            if (step.type() == "ByteLevel") continue;  // It moves offsets and leaves ids alone.
            if (step.type() != "TemplateProcessing") step.refuse_type();
            step.expect(prefix.empty() && suffix.empty(), "a second template is not supported");
            read_template(step, id_count);
        }
    }

private:
    void read_template(const Spec& spec, Token id_count) {
        spec.allow({"single", "pair", "special_tokens"});
        int texts = 0;
        for (const Spec& piece : spec["single"].elements()) {
            if (piece["Sequence"]) {
                ++texts;
                continue;
            }
            for (const Spec& id : spec["special_tokens"][piece["SpecialToken"]["id"].text()]["ids"].elements()) {
                id.expect(id.number() < id_count, "no token has the id ", id.number());
                (texts == 0 ? prefix : suffix).push_back(id.number());
            }
        }
        spec["single"].expect(texts == 1, "the text must appear exactly once");
    }
};

}  // namespace graft::tokenization
