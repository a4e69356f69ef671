// Writes a GGUF file of version 3 that holds f32 matrices.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include <graft/io/files.hpp>

namespace graft {

class GgufWriter {
public:
    void add_text(std::string_view key, std::string_view value) {
        add_key(key, text_type);
        put_text(metadata_, value);
    }

    void add_real(std::string_view key, float value) {
        add_key(key, real_type);
        put(metadata_, value);
    }

    void add_matrix(std::string_view name, std::span<const float> values, Index cols) {
        ++tensor_count_;
        put_text(descriptors_, name);
        put<std::uint32_t>(descriptors_, 2);
        put<std::uint64_t>(descriptors_, cols);  // extents go from the innermost
        put<std::uint64_t>(descriptors_, std::ssize(values) / cols);
        put(descriptors_, f32_tensor);
        put<std::uint64_t>(descriptors_, data_.size());
        data_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
        align(data_);
    }

    /// The file appears whole or not at all.
    void save(const std::filesystem::path& path) const {
        std::string header = "GGUF";
        put(header, version);
        put(header, tensor_count_);
        put(header, key_count_);
        header += metadata_ + descriptors_;
        align(header);
        AtomicFile file{path};
        file.write(header);
        file.write(data_);
        file.commit();
    }

private:
    static constexpr std::uint32_t version = 3;
    static constexpr std::uint32_t real_type = 6;
    static constexpr std::uint32_t text_type = 8;
    static constexpr std::uint32_t f32_tensor = 0;

    template <std::regular T>
    static void put(std::string& bytes, T value) {
        bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }

    static void put_text(std::string& bytes, std::string_view text) {
        put<std::uint64_t>(bytes, text.size());
        bytes += text;
    }

    static void align(std::string& bytes) { bytes.resize(round_up(std::ssize(bytes), 32)); }

    void add_key(std::string_view key, std::uint32_t type) {
        ++key_count_;
        put_text(metadata_, key);
        put(metadata_, type);
    }

    std::string metadata_, descriptors_, data_;
    std::uint64_t key_count_ = 0;
    std::uint64_t tensor_count_ = 0;
};

}  // namespace graft
