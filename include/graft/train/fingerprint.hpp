// Short digests that tell one data set or model from another. They catch mistakes, not forgeries.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <graft/core/random.hpp>
#include <graft/io/safetensors.hpp>

namespace graft {

/// Checkpoints hold these, so what a sequence of calls gives must never change.
class Fingerprint {
public:
    /// Lengths count too: "ab" then "c" differs from "a" then "bc".
    void add(std::span<const std::byte> bytes) {
        state_ = draw(state_, bytes.size());
        for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
            std::uint64_t word = 0;
            std::memcpy(&word, bytes.data() + at, std::min(sizeof word, bytes.size() - at));
            state_ = draw(state_, word);
        }
    }

    void add(std::string_view text) { add(std::as_bytes(std::span{text})); }

    /// Every tensor's name, type and shape, and 4 KiB from its start, middle and end, however the files are sharded.
    void add(const Safetensors& weights) {
        constexpr Index sample_bytes = 4096;
        for (const std::string& name : weights.names()) {
            const TensorInfo& info = *weights.find(name);
            add(message(name, ' ', info));
            std::vector<std::byte> sample(std::min(sample_bytes, info.bytes()));
            for (const Index halves : {0, 1, 2}) {
                weights.read_bytes(name, (info.bytes() - std::ssize(sample)) * halves / 2, sample);
                add(sample);
            }
        }
    }

    /// Sixteen hexadecimal digits.
    std::string string() const {
        std::string digits;
        for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[(state_ >> shift) & 15];
        return digits;
    }

private:
    std::uint64_t state_ = 0;
};

}  // namespace graft
