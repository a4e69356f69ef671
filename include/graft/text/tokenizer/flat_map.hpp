// A hash table that is filled once. Loading a vocabulary into std::unordered_map spends most of its time in malloc.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace graft::tokenization {

/// Open addressing with linear probing. `Key{}` marks a free slot, and is never found.
template <std::regular Key, std::semiregular Value>
class FlatMap {
public:
    /// Holds up to `capacity` keys.
    explicit FlatMap(std::size_t capacity)
        : slots_(std::bit_ceil(2 * capacity + 2)), shift_(64 - std::countr_zero(slots_.size())) {}

    void assign(const Key& key, const Value& value) { slots_[slot_of(key)] = {key, value}; }

    const Value* find(const Key& key) const {
        const Slot& slot = slots_[slot_of(key)];
        return slot.key == Key{} ? nullptr : &slot.value;
    }

private:
    struct Slot {
        Key key{};
        Value value{};
    };

    std::size_t slot_of(const Key& key) const {
        // std::hash leaves integers as they are; multiplying by 2^64 / φ spreads them over the high bits.
        std::size_t index = (std::uint64_t{std::hash<Key>{}(key)} * 0x9E3779B97F4A7C15U) >> shift_;
        while (slots_[index].key != key && slots_[index].key != Key{}) index = (index + 1) & (slots_.size() - 1);
        return index;
    }

    std::vector<Slot> slots_;
    int shift_;
};

}  // namespace graft::tokenization
