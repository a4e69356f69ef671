#include "tensorboard.hpp"

#include <array>
#include <bit>
#include <chrono>
#include <type_traits>

namespace graft::cli {
namespace {

enum class WireType { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

template <class T>
requires std::is_arithmetic_v<T> std::string little_endian(T value) {
    static_assert(std::endian::native == std::endian::little);
    const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
    return {bytes.begin(), bytes.end()};
}

std::string varint(std::uint64_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    return bytes + static_cast<char>(value);
}

std::string proto_field(unsigned number, WireType type, const std::string& bytes) {
    return varint(number << 3 | static_cast<unsigned>(type)) + (type == WireType::sized ? varint(bytes.size()) : "") +
           bytes;
}

std::string with_checksum(const std::string& bytes) {
    return bytes + little_endian<std::uint32_t>(std::rotr(crc32c(bytes), 15) + 0xa282ead8U);
}

/// The field numbers in this file are those of TensorBoard's event.proto and summary.proto.
std::string event_record(const std::string& fields) {
    constexpr unsigned wall_time = 1;
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    const std::string event = proto_field(wall_time, WireType::fixed64, little_endian(now.count())) + fields;
    return with_checksum(little_endian<std::uint64_t>(event.size())) + with_checksum(event);
}

}  // namespace

std::uint32_t crc32c(std::string_view bytes) {
    std::uint32_t crc = ~0U;
    for (const char byte : bytes) {
        crc ^= static_cast<unsigned char>(byte);
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78U);
    }
    return ~crc;
}

std::string version_event() {
    constexpr unsigned file_version = 3;
    return event_record(proto_field(file_version, WireType::sized, "brain.Event:2"));
}

std::string scalars_event(Index step, std::initializer_list<Scalar> scalars) {
    constexpr unsigned event_step = 2, event_summary = 5, summary_value = 1, value_tag = 1, value_number = 2;
    std::string summary;
    for (const auto& [tag, value] : scalars) {
        summary +=
            proto_field(summary_value, WireType::sized,
                        proto_field(value_tag, WireType::sized, std::string{tag}) +
                            proto_field(value_number, WireType::fixed32, little_endian(static_cast<float>(value))));
    }
    return event_record(proto_field(event_step, WireType::varint, varint(step)) +
                        proto_field(event_summary, WireType::sized, summary));
}

}  // namespace graft::cli
