// The container of images and adapter bytes: named matrices, laid out so that they can be read where they lie.
//
// A Header, an Entry for each matrix in order of name, the names, and then each matrix at a multiple of 64 bytes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/core/numbers.hpp>
#include <graft/core/shape.hpp>

namespace graft {

/// Receives a file's bytes, in order.
using ByteSink = std::function<void(std::span<const std::byte>)>;

namespace detail::bundle {

static_assert(std::endian::native == std::endian::little, "images and adapter bytes are little-endian");

inline constexpr Index version = 1;
inline constexpr Index alignment = 64;
inline constexpr Index max_entries = Index{1} << 20;
inline constexpr Index max_name_bytes = 1024;

struct Kind {
    std::array<char, 8> magic;
    std::string_view name;
};

struct Header {
    std::array<char, 8> magic;
    Index version, bytes, entries;
};

struct Entry {
    Index name_offset, name_bytes;
    Index tag;  // what the bytes are, in the terms of the bundle's kind
    Index rank;
    std::array<Index, Shape::max_rank> extents;
    Index offset, bytes;
};

struct Item {
    Index tag;
    Shape shape;
    std::span<const std::byte> bytes;
};

/// The tags that every kind has.
inline constexpr Index f32_tag = 0;
inline constexpr Index f64_tag = -1;

class Writer {
public:
    using Fetch = std::function<std::vector<std::byte>()>;

    /// `fetch` gives the bytes when they are due, so that one matrix is held at a time.
    void add(const std::string& name, Index tag, const Shape& shape, Index bytes, Fetch fetch) {
        require(std::ssize(name) <= max_name_bytes && std::ssize(items_) < max_entries, "cannot store '", name,
                "': the limits are ", max_entries, " names of ", max_name_bytes, " bytes");
        Entry entry{0, std::ssize(name), tag, shape.rank(), {}, 0, bytes};
        std::ranges::copy(shape.extents(), entry.extents.begin());
        require(items_.try_emplace(name, Pending{entry, std::move(fetch)}).second, "two members are named '", name,
                "'");
    }

    void add(const std::string& name, const std::vector<double>& numbers) {
        add(name, f64_tag, {std::ssize(numbers)}, std::ssize(numbers) * Index{sizeof(double)},
            [numbers] { return bytes_of(numbers); });
    }

    void write(const Kind& kind, const ByteSink& sink) {
        const Header header{kind.magic, version, lay_out(), std::ssize(items_)};
        Index written = 0;
        const auto put = [&](std::span<const std::byte> bytes) {
            written += std::ssize(bytes);
            sink(bytes);
        };
        put(std::as_bytes(std::span{&header, 1}));
        for (const auto& [name, item] : items_) put(std::as_bytes(std::span{&item.entry, 1}));
        for (const auto& [name, item] : items_) put(std::as_bytes(std::span{name}));
        for (const auto& [name, item] : items_) {
            put(std::vector<std::byte>(item.entry.offset - written));
            put(item.fetch());
        }
    }

    template <class T>
    requires std::is_arithmetic_v<T>
    static std::vector<std::byte> bytes_of(const std::vector<T>& values) {
        const auto bytes = std::as_bytes(std::span{values});
        return {bytes.begin(), bytes.end()};
    }

private:
    struct Pending {
        Entry entry;
        Fetch fetch;
    };

    /// Returns the size of the whole.
    Index lay_out() {
        auto end = static_cast<Index>(sizeof(Header) + items_.size() * sizeof(Entry));
        for (auto& [name, item] : items_) item.entry.name_offset = std::exchange(end, end + std::ssize(name));
        for (auto& [name, item] : items_) {
            item.entry.offset = round_up(end, alignment);
            end = item.entry.offset + item.entry.bytes;
        }
        return end;
    }

    std::map<std::string, Pending> items_;
};

/// Checks the whole table at once, and copies none of the values. Bytes past the bundle's end are ignored, as a flash
/// partition has them.
class Reader {
public:
    Reader(const Kind& kind, std::span<const std::byte> bytes) : kind_(kind.name), bytes_(bytes) {
        require(bytes.size() >= sizeof(Header) && read<Header>(0).magic == kind.magic, "these bytes are not ", kind_);
        const auto header = read<Header>(0);
        require(header.version == version, "this is ", kind_, " of format version ", header.version,
                ", and this graft reads version ", version);
        require(header.bytes <= std::ssize(bytes), "this is ", kind_, " of ", header.bytes, " bytes, cut short at ",
                bytes.size());
        require_intact(header.entries >= 0 && header.entries <= max_entries);
        bytes_ = part(0, header.bytes);
        for (Index i = 0; i < header.entries; ++i) {
            const auto entry = read<Entry>(Index{sizeof(Header)} + i * Index{sizeof(Entry)});
            require_intact(entry.name_bytes <= max_name_bytes && entry.rank >= 0 && entry.rank <= Shape::max_rank &&
                           entry.offset % alignment == 0);
            const auto name = part(entry.name_offset, entry.name_bytes);
            const Item item{entry.tag, Shape{std::span{entry.extents}.first(entry.rank)},
                            part(entry.offset, entry.bytes)};
            require_intact(
                items_.emplace(std::string_view{reinterpret_cast<const char*>(name.data()), name.size()}, item).second);
        }
    }

    Index bytes() const { return std::ssize(bytes_); }
    bool has(std::string_view name) const { return items_.contains(name); }

    /// Each item must be taken once.
    Item take(std::string_view name, const Shape& shape) {
        const auto found = items_.find(name);
        require(found != items_.end(), "this is ", kind_, " without '", name, "', which the model calls for");
        const Item item = items_.extract(found).mapped();
        require(item.shape == shape, "this is ", kind_, " whose '", name, "' is ", item.shape,
                ", where the model calls for ", shape);
        return item;
    }

    /// Of the tag f32_tag or f64_tag.
    template <std::floating_point T>
    std::vector<T> take_values(std::string_view name, const Shape& shape) {
        const Item item = take(name, shape);
        require_intact(item.tag == (std::same_as<T, float> ? f32_tag : f64_tag) &&
                       std::ssize(item.bytes) == shape.size() * Index{sizeof(T)});
        std::vector<T> values(shape.size());
        std::ranges::copy(item.bytes, std::as_writable_bytes(std::span{values}).begin());
        require(all_finite<T>(values), "this is ", kind_, " whose '", name, "' has values that are not finite");
        return values;
    }

    /// A stored number as a count, a flag or a choice.
    Index whole(double number, Index most) const {
        require_intact(number >= 0 && number <= static_cast<double>(most) && number == std::trunc(number));
        return static_cast<Index>(number);
    }

    void require_all_taken() const {
        if (!items_.empty())
            fail("this is ", kind_, " with '", items_.begin()->first, "', for which the model has no place");
    }

    void require_intact(bool condition) const { require(condition, "this is ", kind_, " that is damaged"); }

private:
    std::span<const std::byte> part(Index offset, Index count) const {
        require_intact(offset >= 0 && count >= 0 && count <= std::ssize(bytes_) - offset);
        return bytes_.subspan(offset, count);
    }

    template <class T>
    requires std::is_trivially_copyable_v<T> T read(Index offset)
    const {
        T value;
        std::memcpy(&value, part(offset, sizeof value).data(), sizeof value);
        return value;
    }

    std::string_view kind_;
    std::span<const std::byte> bytes_;
    std::map<std::string_view, Item> items_;
};

/// All that write(sink) gives.
template <std::invocable<const ByteSink&> Write>
std::vector<std::byte> collect(Write write) {
    std::vector<std::byte> all;
    write([&](std::span<const std::byte> bytes) { all.insert(all.end(), bytes.begin(), bytes.end()); });
    return all;
}

}  // namespace detail::bundle
}  // namespace graft
