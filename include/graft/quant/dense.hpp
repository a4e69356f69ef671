#pragma once

#include <cstddef>

#include <graft/core/numbers.hpp>

namespace graft {

/// Stores every weight as a T.
template <Real T>
struct DenseOf {
    struct View {
        T* values;

        template <Real In>
        GRAFT_HOST_DEVICE void encode(Index first, Index count, const In* in) const {
            for (Index i = 0; i < count; ++i) values[first + i] = static_cast<T>(in[i]);
        }

        template <Real Out>
        GRAFT_HOST_DEVICE void decode(Index first, Index count, Out* out) const {
            for (Index i = 0; i < count; ++i) out[i] = static_cast<Out>(values[first + i]);
        }
    };

    static Index bytes(Index rows, Index cols) { return rows * cols * Index{sizeof(T)}; }
    GRAFT_HOST_DEVICE static constexpr Index group(Index) { return 64; }
    static View view(std::byte* memory, Index, Index) { return {reinterpret_cast<T*>(memory)}; }
};

/// Stores every weight in the backend's compute type.
struct Dense {};

}  // namespace graft
