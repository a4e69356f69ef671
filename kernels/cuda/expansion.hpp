// What one launch of the kernel that writes low-rank terms is given. It needs no part of CUDA.
#pragma once

#include <algorithm>
#include <span>

#include <graft/kernels/cuda/thin_sizes.hpp>

namespace graft::gpu {

/// scale · dropout(low · factor), where the factor is A going back, and B's transpose going forward.
struct ThinTerm {
    View<const bf16> low{};
    View<const float> factor{};
    float scale = 1;
    RowDropout dropout{};
};

/// Going forward, each part has its own columns of the result, which are zeros if it has no term. Going back, all
/// terms are summed.
struct Expansion {
    /// A block keeps to this many columns.
    static constexpr int cols = 256;

    template <std::semiregular Codec>
    using Parts = std::span<const ProjectionPart<Codec, bf16, float>>;

    template <std::semiregular Codec>
    static bool suits(View<bf16> result, Parts<Codec> parts, bool back) {
        const auto fits = [&](const auto& part) {
            return part.low.cols <= max_thin_rank && (back || fits_packs(part.weight.rows()));
        };
        return fits_packs(result) && std::ssize(parts) <= max_thin_group && std::ranges::all_of(parts, fits);
    }

    template <std::semiregular Codec>
    Expansion(View<bf16> result, Parts<Codec> parts, bool going_back, bool adding)
        : out{result}, back(going_back), accumulate(adding) {
        Index first = 0;
        for (const auto& part : parts) {
            if (!back) out[count] = result.col_range(first, part.weight.rows());
            if (part.low) terms[count] = {part.low, part.factor, static_cast<float>(part.scale), part.dropout};
            if (part.low || !back) ++count;
            first += part.weight.rows();
        }
    }

    View<bf16> out[max_thin_group];
    ThinTerm terms[max_thin_group];
    int count = 0;
    bool back, accumulate;
};

}  // namespace graft::gpu
