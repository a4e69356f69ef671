// Writes a safetensors file as a stream, so that no more than one tensor need be in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include <graft/io/files.hpp>
#include <graft/io/safetensors_header.hpp>
#include <graft/io/safetensors_types.hpp>

namespace graft {

/// Until commit(), nothing appears at the path and any older file there stays as it was.
class SafetensorsWriter {
public:
    struct Entry {
        std::string name;
        DType dtype;
        std::vector<Index> shape;
    };

    /// Tensors are stored in the order given. Put wider types first, and each is aligned for readers that map them.
    SafetensorsWriter(const std::filesystem::path& path, const std::vector<Entry>& tensors) : file_(path) {
        // transformers refuses a file that names no framework.
        nlohmann::json header = {{detail::safetensors_metadata_key, {{"format", "pt"}}}};
        for (const auto& [name, dtype, shape] : tensors) {
            const TensorInfo info{dtype, shape};
            const std::string where = message(path, ": tensor ", name);
            detail::check_extents(info, where);
            require(info.bytes() <= Shape::max_size - declared_, where, " takes the file past 2^56 bytes");
            require(!header.contains(name), where, " has a name that is already taken");
            header[name] = {{"dtype", dtype_name(dtype)},
                            {"shape", shape},
                            {"data_offsets", {declared_, declared_ + info.bytes()}}};
            declared_ += info.bytes();
        }
        write_header(header);
    }

    /// Appends the next bytes of the tensors, in pieces of any size.
    void write(std::span<const std::byte> bytes) {
        require(std::ssize(bytes) <= declared_ - written_, file_.path(), ": given more than the ", declared_,
                " bytes that its tensors take");
        file_.write(bytes);
        written_ += std::ssize(bytes);
    }

    void commit() {
        require(written_ == declared_, file_.path(), ": given only ", written_, " of the ", declared_,
                " bytes that its tensors take");
        file_.commit();
    }

private:
    void write_header(const nlohmann::json& header) {
        std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
        text.resize(round_up(std::ssize(text), 8), ' ');
        const std::uint64_t length = text.size();
        require(length <= max_safetensors_header_bytes, file_.path(), ": too many tensors for one header");
        file_.write(std::as_bytes(std::span{&length, 1}));
        file_.write(text);
    }

    AtomicFile file_;
    Index declared_ = 0;
    Index written_ = 0;
};

}  // namespace graft
