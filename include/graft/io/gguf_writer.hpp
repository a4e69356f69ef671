// Writes a GGUF file of version 3 that holds f32 matrices.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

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

    /// save() asks for the values, so only one matrix is in memory at a time.
    void add_matrix(std::string_view name, Index rows, Index cols, std::function<std::vector<float>()> values) {
        put_text(descriptors_, name);
        put<std::uint32_t>(descriptors_, 2);
        put<std::uint64_t>(descriptors_, cols);  // extents go from the innermost
        put<std::uint64_t>(descriptors_, rows);
        put(descriptors_, f32_tensor);
        put<std::uint64_t>(descriptors_, data_bytes_);
        data_bytes_ += round_up(rows * cols * Index{sizeof(float)}, alignment);
        matrices_.push_back(std::move(values));
    }

    /// The file appears whole or not at all.
    void save(const std::filesystem::path& path) const {
        std::string header = "GGUF";
        put(header, version);
        put<std::uint64_t>(header, matrices_.size());
        put(header, key_count_);
        header += metadata_ + descriptors_;
        header.resize(round_up(std::ssize(header), alignment));
        AtomicFile file{path};
        file.write(header);
        for (const auto& matrix : matrices_) {
            std::vector<float> values = matrix();
            values.resize(round_up(std::ssize(values), alignment / Index{sizeof(float)}));
            file.write(std::as_bytes(std::span{values}));
        }
        file.commit();
    }

private:
    static constexpr std::uint32_t version = 3;
    static constexpr std::uint32_t real_type = 6;
    static constexpr std::uint32_t text_type = 8;
    static constexpr std::uint32_t f32_tensor = 0;
    static constexpr Index alignment = 32;

    template <std::regular T>
    static void put(std::string& bytes, T value) {
        bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }

    static void put_text(std::string& bytes, std::string_view text) {
        put<std::uint64_t>(bytes, text.size());
        bytes += text;
    }

    void add_key(std::string_view key, std::uint32_t type) {
        ++key_count_;
        put_text(metadata_, key);
        put(metadata_, type);
    }

    std::string metadata_, descriptors_;
    std::vector<std::function<std::vector<float>()>> matrices_;
    std::uint64_t key_count_ = 0;
    Index data_bytes_ = 0;
};

}  // namespace graft
