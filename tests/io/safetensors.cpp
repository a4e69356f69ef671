#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <doctest/doctest.h>

#include <graft/io/safetensors.hpp>
#include <graft/io/safetensors_writer.hpp>

#include "support/errors.hpp"
#include "support/full_disk.hpp"
#include "support/temp_folder.hpp"

namespace graft::test::safetensors {

template <std::semiregular T>
std::string bytes_of(const std::vector<T>& values) {
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string file_bytes(std::string_view header, std::string_view data = "") {
    return message(bytes_of<std::uint64_t>({header.size()}), header, data);
}

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape, std::string_view range) {
    return message('"', name, R"(":{"dtype":")", dtype, R"(","shape":)", shape, R"(,"data_offsets":)", range, "}");
}

std::string scalar_file(std::string_view name, float value) {
    return file_bytes("{" + entry(name, "F32", "[]", "[0,4]") + "}", bytes_of<float>({value}));
}

std::vector<float> floats(const Safetensors& file, std::string_view name, Index first, Index count) {
    std::vector<float> values(count);
    file.read(name, first, values);
    return values;
}

TEST_CASE("safetensors: every float type reads as float, aligned or not") {
    const TempFolder folder;
    const auto header = message("{", entry("byte", "U8", "[1]", "[0,1]"), ",", entry("f32", "F32", "[2]", "[1,9]"), ",",
                                entry("f16", "F16", "[1,3]", "[9,15]"), ",", entry("bf16", "BF16", "[2]", "[15,19]"),
                                ",", entry("f64", "F64", "[]", "[19,27]"), ",", entry("none", "F32", "[0,5]", "[1,1]"),
                                R"(,"__metadata__":{"format":"pt"}}  )");
    const auto data = message("\x07", bytes_of<float>({1.5F, -2}), bytes_of<std::uint16_t>({0x3c00, 0xc100, 0x0001}),
                              bytes_of<std::uint16_t>({0x3f80, 0xc049}), bytes_of<double>({0.1}));
    const Safetensors file{folder.write("a.safetensors", file_bytes(header, data))};

    CHECK(file.names() == std::vector<std::string>{"bf16", "byte", "f16", "f32", "f64", "none"});
    CHECK(*file.find("f16") == TensorInfo{DType::f16, {1, 3}});
    CHECK(file.find("other") == nullptr);
    CHECK(floats(file, "f32", 0, 2) == std::vector{1.5F, -2.0F});
    CHECK(floats(file, "f16", 1, 2) == std::vector{-2.5F, 0x1p-24F});
    CHECK(floats(file, "bf16", 0, 2) == std::vector{1.0F, -3.140625F});
    CHECK(floats(file, "f64", 0, 1) == std::vector{0.1F});
    CHECK(floats(file, "none", 0, 0).empty());

    std::array<std::byte, 1> byte{};
    file.read_bytes("byte", 0, byte);
    CHECK(byte[0] == std::byte{7});

    CHECK_FAILS(floats(file, "byte", 0, 1), "a.safetensors", "tensor byte is U8");
    CHECK_FAILS(floats(file, "other", 0, 1), "a.safetensors", "no tensor other");
    CHECK_FAILS(floats(file, "f32", 1, 2), "tensor f32, which has 2");
    CHECK_FAILS(floats(file, "f32", -1, 1), "from -1");
    CHECK_FAILS(file.read_bytes("byte", 1, byte), "tensor byte, which has 1");
}

TEST_CASE("safetensors: a damaged header is refused with its cause") {
    const TempFolder folder;
    const auto open = [&](const std::string& entries, Index data_bytes) {
        return Safetensors{folder.write("bad", file_bytes("{" + entries + "}", std::string(data_bytes, 'x')))};
    };
    const std::string first = entry("a", "F32", "[2]", "[0,8]");
    CHECK_FAILS(open(first, 9), "bad", "1 bytes after its last tensor");
    CHECK_FAILS(open(first + "," + first, 8), "\"a\" appears twice");
    CHECK_FAILS(open(first + "," + entry("b", "F32", "[2]", "[4,12]"), 12), "tensor b overlaps");
    CHECK_FAILS(open(first + "," + entry("b", "F32", "[2]", "[12,20]"), 20), "tensor b follows a gap");
    CHECK_FAILS(open(entry("a", "F32", "[3]", "[0,8]"), 8), "F32 [3], which takes 12 bytes");
    CHECK_FAILS(open(entry("a", "F32", "[2]", "[8,0]"), 8), "span -8");
    CHECK_FAILS(open(entry("a", "F32", "[2]", "[0]"), 8), "two data_offsets");
    CHECK_FAILS(open(entry("a", "F31", "[2]", "[0,8]"), 8), "unknown dtype F31");
    CHECK_FAILS(open(entry("a", "F4", "[3]", "[0,1]"), 1), "whole bytes");
    CHECK_FAILS(open(entry("a", "F32", "[4294967296,4294967296]", "[0,0]"), 0), "impossible shape");
    for (const char* shape : {"[-2]", "[2.0]", "2", "[\"2\"]", "[9223372036854775808]"}) {
        CHECK_FAILS(open(entry("a", "F32", shape, "[0,8]"), 8), "tensor a", "as its shape");
    }
    CHECK_FAILS(open(R"("a":1)", 0), "tensor a has no dtype");
    CHECK_FAILS(open(R"("__metadata__":{"step":1})", 0), "strings to strings");
    CHECK_FAILS(open("\"\xff\":1", 0), "header", "UTF-8");
}

TEST_CASE("safetensors: files that are something else are named as such") {
    const TempFolder folder;
    const auto open = [&](const std::string& bytes) { return Safetensors{folder.write("bad", bytes)}; };
    CHECK_FAILS(open("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"), "Git LFS pointer");
    CHECK_FAILS(open("<!DOCTYPE html><html>"), "not a safetensors file");
    CHECK_FAILS(open(bytes_of<std::uint64_t>({~0ULL}) + "{}"), "over the limit");

    const std::string whole = scalar_file("a", 1);
    for (std::size_t size = 0; size < whole.size(); ++size) CHECK_FAILS(open(whole.substr(0, size)), "is truncated");

    const Safetensors file = open(whole);
    std::filesystem::resize_file(folder / "bad", whole.size() - 1);
    CHECK_FAILS(floats(file, "a", 0, 1), "ends unexpectedly");
}

TEST_CASE("safetensors: offsets past 4 GiB and indices past 2^31") {
    const TempFolder folder;
    const Index count = (Index{1} << 31) + 5;
    const auto header =
        message("{", entry("big", "BF16", message("[", count, "]"), message("[0,", 2 * count, "]")), ",",
                entry("last", "F32", "[1]", message("[", 2 * count, ",", 2 * count + 4, "]")), "}");
    const auto path = folder.write("sparse", file_bytes(header));
    std::filesystem::resize_file(path, std::filesystem::file_size(path) + 2 * (count - 1));
    std::ofstream{path, std::ios::binary | std::ios::app} << bytes_of<bf16>({bf16{3}}) + bytes_of<float>({4});

    const Safetensors file{path};
    CHECK(floats(file, "big", count - 2, 2) == std::vector{0.0F, 3.0F});
    CHECK(floats(file, "last", 0, 1) == std::vector{4.0F});
}

TEST_CASE("safetensors: a folder holds one file or shards") {
    const TempFolder folder;
    const auto model = folder / "model";
    const auto with_second_shard = [&](const nlohmann::json& name) {
        write_json(model / shard_index_file, {{"weight_map", {{"a", "1.safetensors"}, {"b", name}}}});
        return Safetensors::in_folder(model);
    };
    CHECK_FAILS(Safetensors::in_folder(model), "no folder");
    folder.write("model/1.safetensors", scalar_file("a", 1));
    CHECK_FAILS(Safetensors::in_folder(model), "has no weights");
    folder.write("model/pytorch_model.bin", "");
    CHECK_FAILS(Safetensors::in_folder(model), "pickled .bin");

    const auto outside = folder.write("outside.safetensors", scalar_file("b", 2));
    std::filesystem::create_symlink("../outside.safetensors", model / "2.safetensors");
    const Safetensors sharded = with_second_shard("2.safetensors");
    CHECK(floats(sharded, "a", 0, 1) == std::vector{1.0F});
    CHECK(floats(sharded, "b", 0, 1) == std::vector{2.0F});

    CHECK_FAILS(with_second_shard("../outside.safetensors"), "beside the index");
    CHECK_FAILS(with_second_shard(outside.string()), "beside the index");
    CHECK_FAILS(with_second_shard(2), "beside the index");
    CHECK_FAILS(with_second_shard("3.safetensors"), "3.safetensors", "No such file");
    CHECK_FAILS(with_second_shard("1.safetensors"), "tensor b", "does not hold it");
    folder.write(model / shard_index_file, "[]");
    CHECK_FAILS(Safetensors::in_folder(model), "no weight_map");

    folder.write(model / weights_file, scalar_file("c", 3));
    CHECK(Safetensors::in_folder(model).names() == std::vector<std::string>{"c"});
}

TEST_CASE("safetensors: the writer's bytes are the format's") {
    const TempFolder folder;
    SafetensorsWriter writer{folder / "out", {{"w", DType::f32, {1, 2}}}};
    const std::vector values{1.0F, 2.0F};
    writer.write(std::as_bytes(std::span{values}));
    writer.commit();
    CHECK(read_file(folder / "out") ==
          file_bytes(R"({"__metadata__":{"format":"pt"},"w":{"data_offsets":[0,8],"dtype":"F32","shape":[1,2]}} )",
                     bytes_of(values)));
}

TEST_CASE("safetensors: what is streamed in pieces reads back") {
    const TempFolder folder;
    std::vector<double> values(10'001);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i);
    const auto bytes = std::as_bytes(std::span{values});

    SafetensorsWriter writer{folder / "out",
                             {{"z", DType::f64, {100, 100}}, {"empty", DType::i8, {0}}, {"a", DType::f64, {}}}};
    writer.write(bytes.first(13));
    CHECK_FAILS(writer.commit(), "only 13 of the 80008 bytes");
    CHECK_FAILS(writer.write(bytes), "more than the 80008 bytes");
    writer.write(bytes.subspan(13));
    CHECK_FALSE(path_exists(folder / "out"));
    writer.commit();

    const Safetensors file{folder / "out"};
    CHECK(floats(file, "z", 3, 9'997) == std::vector<float>(values.begin() + 3, values.end() - 1));
    CHECK(floats(file, "a", 0, 1) == std::vector{10'000.0F});
    CHECK(*file.find("empty") == TensorInfo{DType::i8, {0}});
}

TEST_CASE("safetensors: a writer that fails leaves the old file") {
    const TempFolder folder;
    const auto path = folder.write("out", "old");
    CHECK_FAILS(SafetensorsWriter(path, {{"a", DType::u8, {1}}, {"a", DType::u8, {1}}}), "tensor a", "already taken");
    CHECK_FAILS(SafetensorsWriter(path, {{"__metadata__", DType::u8, {1}}}), "already taken");
    CHECK_FAILS(SafetensorsWriter(path, {{"a", DType::u8, {-1}}}), "impossible shape");
    CHECK_FAILS_SYSTEM((FullDisk{20}, SafetensorsWriter(path, {{"a", DType::u8, {1}}})), "cannot write");
    CHECK(read_file(path) == "old");
    CHECK(folder.entries() == 1);
}

}  // namespace graft::test::safetensors
