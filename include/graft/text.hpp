// Tokenizers, chat templates and training examples. Needs nlohmann/json, PCRE2 and utf8proc: link graft::text.
#pragma once

#include <graft/text/chat_template.hpp>
#include <graft/text/format.hpp>
#include <graft/text/tokenizer.hpp>
