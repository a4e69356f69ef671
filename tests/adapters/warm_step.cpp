#include <atomic>
#include <cstdlib>
#include <functional>
#include <new>
#include <vector>

#include <doctest/doctest.h>

#include "adapters/network.hpp"

namespace {

std::atomic<graft::Index> calls_to_new = 0;

void* counted_allocation(std::size_t bytes, std::size_t alignment) {
    ++calls_to_new;
    void* const memory = std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
    if (memory == nullptr) throw std::bad_alloc{};
    return memory;
}

}  // namespace

// These serve the whole test program. Inlined, they would look to GCC like a mismatch of new and free.
[[gnu::noinline]] void* operator new(std::size_t bytes) { return counted_allocation(bytes, alignof(std::max_align_t)); }
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
    return counted_allocation(bytes, static_cast<std::size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }

namespace graft::test {

TEST_CASE("a warm step asks the system for no memory, for tensors or for anything else") {
    Cpu<> cpu;
    Rng rng{1};
    SmallNetwork network{cpu, rng};
    attach(network, {.rank = 3, .dropout = 0.1, .method = Method::dora}, {"embed", "up_proj", "down_proj"}, rng);
    AdamW optimizer{parameters(network), {.clip = 1}};
    const Indices ids{cpu, std::vector<Token>(300, 5)};
    const Tensor<> weight = full(cpu, Shape{}, 0.01);
    const auto requests_in_three_steps = [&] {
        const Index before = calls_to_new + cpu.memory().requests;
        for (int step = 0; step < 3; ++step) {
            const Tensor<> hidden = network.blocks[1](recompute(std::cref(network.blocks[0]), network.embed(ids)));
            cross_entropy(network.head(hidden), ids, weight).backward();
            optimizer.step();
        }
        return calls_to_new + cpu.memory().requests - before;
    };
    const Index cold = requests_in_three_steps();
    const Index warm = requests_in_three_steps();
    CHECK(cold > 0);
    CHECK(warm == 0);
}

}  // namespace graft::test
