// Reads safetensors files piece by piece. Nothing is mapped, so a checkpoint never counts towards resident memory.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <graft/core/numbers.hpp>
#include <graft/io/files.hpp>
#include <graft/io/safetensors_header.hpp>
#include <graft/io/safetensors_index.hpp>
#include <graft/io/safetensors_types.hpp>

namespace graft {

/// The tensors of one file, or of all the shards of a model. Several threads may read at once.
class Safetensors {
public:
    explicit Safetensors(const std::filesystem::path& file) : path_(file), tensors_(open(file)) {}

    /// The weights of a Hugging Face model. A single file wins over shards, as it does in transformers.
    static Safetensors in_folder(const std::filesystem::path& folder) {
        if (path_exists(folder / weights_file)) return Safetensors{folder / weights_file};
        if (path_exists(folder / shard_index_file)) return from_shards(folder / shard_index_file);

        require(path_exists(folder), "there is no folder ", folder);
        require(!path_exists(folder / "pytorch_model.bin") && !path_exists(folder / "pytorch_model.bin.index.json"),
                folder, " has only pickled .bin weights, which graft does not read; ",
                "convert them to safetensors with transformers: "
                "AutoModelForCausalLM.from_pretrained(folder).save_pretrained(folder)");
        fail(folder, " has no weights: neither ", weights_file, " nor ", shard_index_file);
    }

    /// The one file, or the index of the shards.
    const std::filesystem::path& path() const { return path_; }

    /// Null if there is no such tensor.
    const TensorInfo* find(std::string_view name) const {
        const auto found = tensors_.find(name);
        return found == tensors_.end() ? nullptr : &found->second.info;
    }

    /// In ascending order.
    std::vector<std::string> names() const {
        std::vector<std::string> names;
        names.reserve(tensors_.size());
        for (const auto& entry : tensors_) names.push_back(entry.first);
        return names;
    }

    /// Fills `out` with consecutive elements of an F32, F16, BF16 or F64 tensor.
    void read(std::string_view name, Index first_element, std::span<float> out) const {
        const Stored& tensor = at(name);
        check_range(name, "elements", first_element, std::ssize(out), tensor.info.size());
        switch (tensor.info.dtype) {
            case DType::f32: return read_as<float>(tensor, first_element, out);
            case DType::f16: return convert<f16>(tensor, first_element, out);
            case DType::bf16: return convert<bf16>(tensor, first_element, out);
            case DType::f64: return convert<double>(tensor, first_element, out);
            default:
                fail(files_[tensor.file].path(), ": tensor ", name, " is ", dtype_name(tensor.info.dtype),
                     ", not F32, F16, BF16 or F64");
        }
    }

    /// Fills `out` with consecutive bytes of a tensor of any type.
    void read_bytes(std::string_view name, Index first_byte, std::span<std::byte> out) const {
        const Stored& tensor = at(name);
        check_range(name, "bytes", first_byte, std::ssize(out), tensor.info.bytes());
        read_as<std::byte>(tensor, first_byte, out);
    }

private:
    struct Stored {
        TensorInfo info;
        std::size_t file;
        Index offset;
    };
    using Tensors = std::map<std::string, Stored, std::less<>>;

    Safetensors() = default;

    static Safetensors from_shards(const std::filesystem::path& index) {
        Safetensors model;
        model.path_ = index;
        for (const auto& [shard, listed] : read_shard_index(index)) {
            Tensors held = model.open(index.parent_path() / shard);
            for (const std::string& name : listed) {
                require(held.contains(name), index, " places tensor ", name, " in ", shard, ", which does not hold it");
                model.tensors_.insert(held.extract(name));
            }
        }
        return model;
    }

    /// Adds a file, and returns its tensors.
    Tensors open(const std::filesystem::path& file) {
        Tensors tensors;
        for (auto& [name, info, offset] : detail::read_safetensors_header(files_.emplace_back(file))) {
            tensors.emplace(std::move(name), Stored{std::move(info), files_.size() - 1, offset});
        }
        return tensors;
    }

    const Stored& at(std::string_view name) const {
        const auto found = tensors_.find(name);
        require(found != tensors_.end(), path_, " has no tensor ", name);
        return found->second;
    }

    void check_range(std::string_view name, std::string_view units, Index first, Index count, Index size) const {
        require(first >= 0 && count <= size - first, path_, ": cannot read ", count, " ", units, " from ", first,
                " on in tensor ", name, ", which has ", size);
    }

    template <std::semiregular T>
    void read_as(const Stored& tensor, Index first, std::span<T> out) const {
        files_[tensor.file].read(tensor.offset + first * Index{sizeof(T)}, std::as_writable_bytes(out));
    }

    template <std::convertible_to<float> T>
    void convert(const Stored& tensor, Index first, std::span<float> out) const {
        std::array<T, 32768 / sizeof(T)> buffer;  // Stays in the first-level cache.
        for (std::size_t done = 0; done < out.size(); done += buffer.size()) {
            const auto chunk = std::span{buffer}.first(std::min(buffer.size(), out.size() - done));
            read_as<T>(tensor, first + static_cast<Index>(done), chunk);
            std::copy(chunk.begin(), chunk.end(), out.begin() + done);
        }
    }

    std::filesystem::path path_;
    std::vector<File> files_;
    Tensors tensors_;
};

}  // namespace graft
