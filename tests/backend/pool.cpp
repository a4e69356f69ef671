#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <vector>

#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "support/errors.hpp"

namespace graft::test {
namespace {

using Chunks = std::map<std::byte*, Index>;

Index bytes_in(const Chunks& chunks) {
    Index total = 0;
    for (const auto& chunk : chunks) total += chunk.second;
    return total;
}

/// A device of a fixed size, which notes the chunks that are out.
class SmallDevice final : public ChunkSource {
public:
    SmallDevice(Chunks& out, Index capacity) : out_(out), capacity_(capacity) {}

    std::byte* acquire(Index bytes) override {
        if (bytes_in(out_) + bytes > capacity_) return nullptr;
        return out_.emplace(static_cast<std::byte*>(std::aligned_alloc(Pool::alignment, bytes)), bytes).first->first;
    }

    void release(std::byte* chunk) override {
        CHECK(out_.erase(chunk) == 1);
        std::free(chunk);
    }

private:
    Chunks& out_;
    Index capacity_;
};

}  // namespace

TEST_CASE("under a random workload blocks are aligned, disjoint and counted, and all comes back") {
    Chunks chunks;
    {
        Pool pool{std::make_unique<SmallDevice>(chunks, Index{1} << 32)};
        Rng rng{9};
        std::vector<Pool::Block> blocks;
        Index live = 0;
        Index peak = 0;
        for (int turn = 0; turn < 5000; ++turn) {
            const Index filling = turn / 250 % 2 == 0 ? 65 : 30;
            if (blocks.empty() || rng.below(100) < filling) {
                const Index bytes = rng.below(Index{1} << rng.below(23));
                const Pool::Block block = pool.allocate(bytes);
                REQUIRE(block.bytes >= bytes);
                REQUIRE(reinterpret_cast<std::uintptr_t>(block.data) % Pool::alignment == 0);
                REQUIRE(std::ranges::any_of(chunks, [&](const auto& chunk) {
                    return block.data >= chunk.first && block.data + block.bytes <= chunk.first + chunk.second;
                }));
                REQUIRE(std::ranges::all_of(blocks, [&](const Pool::Block& other) {
                    return other.data + other.bytes <= block.data || block.data + block.bytes <= other.data;
                }));
                blocks.push_back(block);
                live += block.bytes;
            } else {
                std::swap(blocks[rng.below(std::ssize(blocks))], blocks.back());
                pool.free(blocks.back());
                live -= blocks.back().bytes;
                blocks.pop_back();
            }
            peak = std::max(peak, live);
            REQUIRE(pool.use().live == live);
            REQUIRE(pool.use().peak == peak);
            REQUIRE(pool.use().reserved == bytes_in(chunks));
        }

        // Only if every gap was joined are all the chunks idle, and so traded for one.
        for (const Pool::Block& block : blocks) pool.free(block);
        pool.allocate(pool.use().reserved);
        CHECK(chunks.size() == 1);
    }
    CHECK(chunks.empty());
}

TEST_CASE("a full device is reported, and the pool goes on") {
    Chunks chunks;
    Pool pool{std::make_unique<SmallDevice>(chunks, 10 * Pool::chunk_unit)};
    pool.allocate(8 * Pool::chunk_unit);
    CHECK_FAILS_SYSTEM(pool.allocate(3 * Pool::chunk_unit), "out of memory");
    pool.allocate(2 * Pool::chunk_unit);
    CHECK(pool.use().live == 10 * Pool::chunk_unit);
}

TEST_CASE("a backend refuses an impossible number of threads") {
    CHECK_FAILS(Cpu<>({.threads = -1}), "threads", "-1");
    CHECK_FAILS(Cpu<>({.threads = 1'000'000}), "threads", "1000000");
}

}  // namespace graft::test
