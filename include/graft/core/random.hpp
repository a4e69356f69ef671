// Counter-based random numbers: each is a hash of a key and a count, so none depends on threads or devices.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

#include <graft/core/config.hpp>

namespace graft {

/// The SplitMix64 finalizer, a bijection in which every input bit reaches every output bit.
GRAFT_HOST_DEVICE constexpr std::uint64_t scramble(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
    return bits ^ (bits >> 31);
}

/// Draw number `count` of the stream `key`. The result is fit to be the key of another stream.
GRAFT_HOST_DEVICE constexpr std::uint64_t draw(std::uint64_t key, std::uint64_t count) {
    return scramble(key + (count + 1) * 0x9e3779b97f4a7c15ULL);
}

class Rng {
public:
    explicit Rng(std::uint64_t seed = 0) : key_(scramble(seed)) {}

    std::uint64_t bits() { return draw(key_, count_++); }

    /// Uniform in [0, 1).
    double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
    double uniform(double low, double high) { return low + (high - low) * uniform(); }

    /// Uniform in [0, bound).
    Index below(Index bound) { return static_cast<Index>(bits() % static_cast<std::uint64_t>(bound)); }

    double normal() {
        const double radius = std::sqrt(-2 * std::log(1 - uniform()));
        return radius * std::cos(2 * std::numbers::pi * uniform());
    }

    /// An independent stream for `name`. This one does not advance, so the order of forks does not matter.
    Rng fork(std::string_view name) const {
        std::uint64_t key = draw(key_, count_);
        for (const char letter : name) key = draw(key, static_cast<unsigned char>(letter));
        return Rng{key};
    }

private:
    std::uint64_t key_;
    std::uint64_t count_ = 0;
};

}  // namespace graft
