// Tokenizing and chat formatting, on the tests' small tokenizers.
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <benchmark/benchmark.h>

#include <graft/text.hpp>

namespace graft::text_bench {

constexpr std::string_view mixed_line = "The quick brown fox doesn't add(12, 345).\n    Привет, 世界 🙂\n";

std::filesystem::path model_folder(std::string_view family) {
    return std::filesystem::path{__FILE__}.parent_path() / "../tests/fixtures/text" / family;
}

std::string repeated(std::string_view piece, Index bytes) {
    std::string text;
    while (std::ssize(text) < bytes) text += piece;
    return text;
}

void tokenize(benchmark::State& state, std::string_view family, std::string_view piece) {
    const Tokenizer tokenizer{model_folder(family) / "tokenizer.json"};
    const std::string text = repeated(piece, state.range(0));
    for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(tokenizer.encode(text));
    state.SetBytesProcessed(state.iterations() * std::ssize(text));
}
BENCHMARK_CAPTURE(tokenize, byte_level, "llama3", mixed_line)->Arg(4096);
BENCHMARK_CAPTURE(tokenize, byte_level_nfc, "qwen", mixed_line)->Arg(4096);
BENCHMARK_CAPTURE(tokenize, byte_fallback, "mistral", mixed_line)->Arg(4096);
BENCHMARK_CAPTURE(tokenize, one_word, "gpt2", "theother")->Arg(4096)->Arg(1 << 20);

void format_chat(benchmark::State& state) {
    const TextFormat format{model_folder("llama3")};
    const std::string content = repeated(mixed_line, 256);
    std::vector<Message> chat;
    for (Index turn = 0; turn < state.range(0); ++turn) chat.push_back({turn % 2 == 0 ? "user" : "assistant", content});
    for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(format.chat(chat));
    state.SetItemsProcessed(state.iterations() * state.range(0));
}
BENCHMARK(format_chat)->Arg(2)->Arg(200);

}  // namespace graft::text_bench
