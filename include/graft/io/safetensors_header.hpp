// Reads and validates the header of a safetensors file: a 64-bit length, then that many bytes of JSON.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/io/files.hpp>
#include <graft/io/safetensors_types.hpp>

namespace graft {

/// The format's own limit.
inline constexpr std::uint64_t max_safetensors_header_bytes = 100'000'000;

namespace detail {

inline constexpr std::string_view safetensors_metadata_key = "__metadata__";
inline constexpr Index safetensors_length_bytes = sizeof(std::uint64_t);

struct HeaderEntry {
    std::string name;
    TensorInfo info;
    Index offset;
};

inline std::string read_header_text(const File& file) {
    refuse_lfs_pointer(file);
    const auto& path = file.path();
    std::array<char, safetensors_length_bytes + 1> start{};
    require(file.size() >= std::ssize(start), path, " is truncated: it has only ", file.size(), " bytes");
    file.read(0, std::as_writable_bytes(std::span{start}));
    require(start.back() == '{', path, " is not a safetensors file: it does not begin with a JSON header");

    std::uint64_t length = 0;
    file.read(0, std::as_writable_bytes(std::span{&length, 1}));
    require(length <= max_safetensors_header_bytes, path, " claims a header of ", length, " bytes, over the limit of ",
            max_safetensors_header_bytes);
    require(std::cmp_less_equal(length, file.size() - safetensors_length_bytes), path,
            " is truncated: it ends inside its header of ", length, " bytes");

    std::string text(length, '\0');
    file.read(safetensors_length_bytes, std::as_writable_bytes(std::span{text}));
    return text;
}

inline DType parse_dtype(const nlohmann::json& entry, std::string_view where) {
    const auto name = entry.find("dtype");
    require(name != entry.end() && name->is_string(), where, " has no dtype");
    const auto& spelling = name->get_ref<const std::string&>();
    for (std::size_t index = 0; index < dtype_traits.size(); ++index) {
        if (dtype_traits[index].name == spelling) return static_cast<DType>(index);
    }
    fail(where, " has the unknown dtype ", spelling);
}

inline std::vector<Index> parse_counts(const nlohmann::json& entry, const char* field, std::string_view where) {
    const auto is_count = [](const nlohmann::json& value) {
        return value.is_number_unsigned() && std::in_range<Index>(value.get<std::uint64_t>());
    };
    const auto list = entry.find(field);
    require(list != entry.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_count), where,
            " needs a list of non-negative 64-bit integers as its ", field);
    return list->get<std::vector<Index>>();
}

inline HeaderEntry parse_header_entry(const std::string& name, const nlohmann::json& entry, const File& file) {
    const std::string where = message(file.path(), ": tensor ", name);
    TensorInfo info{parse_dtype(entry, where), parse_counts(entry, "shape", where)};
    check_extents(info, where);
    const auto range = parse_counts(entry, "data_offsets", where);
    require(range.size() == 2, where, " needs two data_offsets, not ", range.size());
    require(range[1] - range[0] == info.bytes(), where, " is ", info, ", which takes ", info.bytes(),
            " bytes, but its data_offsets span ", range[1] - range[0]);
    return {name, std::move(info), range[0]};
}

inline void check_header_metadata(const nlohmann::json& metadata, const File& file) {
    const auto is_string = [](const nlohmann::json& value) { return value.is_string(); };
    require(metadata.is_null() || (metadata.is_object() && std::all_of(metadata.begin(), metadata.end(), is_string)),
            file.path(), ": ", safetensors_metadata_key, " must map strings to strings");
}

/// The file's tensors, with offsets from its first byte. They are known to tile its data exactly.
inline std::vector<HeaderEntry> read_safetensors_header(const File& file) {
    const auto& path = file.path();
    const std::string text = read_header_text(file);
    const auto header = parse_json(text, message(path, ": header"), RepeatedKeys::refuse);

    std::vector<HeaderEntry> entries;
    for (const auto& [name, entry] : header.get_ref<const nlohmann::json::object_t&>()) {
        if (name == safetensors_metadata_key) {
            check_header_metadata(entry, file);
        } else {
            entries.push_back(parse_header_entry(name, entry, file));
        }
    }
    // An empty tensor goes before the one that shares its offset.
    std::sort(entries.begin(), entries.end(), [](const HeaderEntry& a, const HeaderEntry& b) {
        return std::pair{a.offset, a.info.bytes()} < std::pair{b.offset, b.info.bytes()};
    });

    const Index data_start = safetensors_length_bytes + std::ssize(text);
    const Index data_bytes = file.size() - data_start;
    Index covered = 0;
    for (auto& [name, info, offset] : entries) {
        require(offset == covered, path, ": tensor ", name, offset < covered ? " overlaps another" : " follows a gap");
        require(info.bytes() <= data_bytes - covered, path, " is truncated: it ends inside tensor ", name);
        covered += info.bytes();
        offset += data_start;
    }
    require(covered == data_bytes, path, " has ", data_bytes - covered, " bytes after its last tensor");
    return entries;
}

}  // namespace detail
}  // namespace graft
