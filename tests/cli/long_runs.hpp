// A run with all that resuming could get wrong, and ways to compare and interrupt it.
#pragma once

#include <csignal>
#include <utility>

#include "workspace.hpp"

namespace graft::test {

inline const std::string long_run =
    "train --model model --data data.jsonl --device cpu --threads 1 --method dora --rank 2 --dropout 0.2 --lr 1e-2 "
    "--warmup 2 --batch 3 --steps 10 --holdout 0.2 --eval-every 2 ";

/// Standard error, which raises a signal once it has been sent `words`.
class SignalAfter : public std::stringbuf {
public:
    explicit SignalAfter(std::string words, int signal = SIGINT) : words_(std::move(words)), signal_(signal) {}

private:
    int sync() override {
        if (signal_ != 0 && str().find(words_) != std::string::npos) std::raise(std::exchange(signal_, 0));
        return 0;
    }

    std::string words_;
    int signal_;
};

inline void check_same_results(const std::filesystem::path& folder, const std::filesystem::path& unbroken) {
    for (const std::string file : {"adapter_model.safetensors", "adapter_config.json", "metrics.jsonl", "loss.svg"}) {
        CHECK_MESSAGE((read_file(folder / file) == read_file(unbroken / file)), file);
    }
    // Events hold the time of day.
    CHECK(file_size(folder / "events.out.tfevents.graft") == file_size(unbroken / "events.out.tfevents.graft"));
    CHECK(std::distance(std::filesystem::directory_iterator{folder}, {}) == 7);
}

}  // namespace graft::test
