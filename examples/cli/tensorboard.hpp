// The bytes of a TensorBoard event file: records with checksums, each holding an Event in protobuf's encoding.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include <graft/core/config.hpp>

namespace graft::cli {

struct Scalar {
    std::string_view tag;
    double value;
};

std::uint32_t crc32c(std::string_view bytes);

/// The record that a file begins with.
std::string version_event();

std::string scalars_event(Index step, std::initializer_list<Scalar> scalars);

}  // namespace graft::cli
