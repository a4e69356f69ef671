#pragma once

#include <concepts>

#include <graft/quant/dense.hpp>
#include <graft/quant/four_bit.hpp>
#include <graft/quant/int8.hpp>
#include <graft/quant/storage.hpp>

namespace graft {

/// A storage chosen at run time. It costs nothing, since every weight is reached through a codec anyway.
struct AnyStorage {
    /// `as_stored` keeps bf16 weights in bf16, and wider ones in f32.
    enum class Kind { as_stored, f32, bf16, nf4, fp4, int8 };
    Kind kind = Kind::as_stored;
};

/// What a layer accepts as its storage: a policy, or a name that resolves to one.
template <class S>
concept Storage = StoragePolicy<S> || std::same_as<S, Dense> || std::same_as<S, AnyStorage>;

/// Calls `use` with the policy that `storage` stands for.
template <Real Compute, Storage S, class Use>
auto resolve(S storage, bool source_is_bf16, Use use) {
    if constexpr (std::same_as<S, Dense>) {
        return use(DenseOf<Compute>{});
    } else if constexpr (std::same_as<S, AnyStorage>) {
        using Kind = AnyStorage::Kind;
        if (storage.kind == Kind::nf4) return use(NF4{});
        if (storage.kind == Kind::fp4) return use(FP4{});
        if (storage.kind == Kind::int8) return use(Int8{});
        if (storage.kind == Kind::bf16 || (storage.kind == Kind::as_stored && source_is_bf16)) {
            return use(DenseOf<bf16>{});
        }
        return use(DenseOf<float>{});
    } else {
        return use(storage);
    }
}

}  // namespace graft
