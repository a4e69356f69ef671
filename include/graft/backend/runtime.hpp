// The part of a backend that is the same on every device: its memory, and the state that would otherwise be global.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include <graft/backend/heap.hpp>
#include <graft/backend/list.hpp>
#include <graft/backend/pool.hpp>
#include <graft/core/shape.hpp>

namespace graft {

/// Who may write a buffer.
struct Access {
    bool writable = true;  // by graft
    bool exposed = false;  // to the caller, whose writes raise no version
};

/// A block of the backend's memory, or the record of someone else's.
class Buffer final : public Shared {
public:
    Buffer(Pool& pool, Index bytes) : pool_(&pool), block_(pool.allocate(bytes)) {}
    Buffer(const void* data, Access given)
        : access(given), block_{static_cast<std::byte*>(const_cast<void*>(data)), 0, nullptr} {}
    ~Buffer() override {
        if (pool_ != nullptr) pool_->free(block_);
    }

    std::byte* data() const { return block_.data; }
    Index bytes() const { return block_.bytes; }

    /// Whether nothing but its one holder can see the values, so that they may be overwritten.
    bool spare() const { return unique() && access.writable && !access.exposed; }

    Access access;
    /// Raised by every write through graft. A backend never gives the same version twice, so one names both a
    /// buffer and its contents.
    std::uint64_t version = 0;
    /// A copy of the values in fewer bits, for the product that reads them next. A write drops it.
    Ref<Shared> rounded;

private:
    Pool* pool_ = nullptr;
    Pool::Block block_;
};

/// A tensor's values, without their type.
struct Array {
    Ref<Buffer> buffer;
    void* data = nullptr;
    Shape shape;
    Index stride = 0;
};

/// How ops behave at present.
struct Mode {
    bool recording = true;  // whether they build a graph
    bool training = true;   // whether dropout drops
    Array row_ids{};        // a RowId for each row of the batch at hand, if there is one
};

/// The autograd state of one backend.
struct Tape {
    std::pmr::vector<Ref<Shared>> ready;  // nodes that have a gradient and have yet to run
    std::uint64_t nodes_made = 0;
    std::uint64_t writes = 0;
    std::uint64_t parameter_writes = 0;
    std::uint64_t writes_before_capture = 0;  // as of the latest capture of a graph
    bool running = false;
};

class Runtime {
public:
    Runtime(const Runtime&) = delete;
    Runtime& operator=(const Runtime&) = delete;

    [[gnu::noinline]] Ref<Buffer> allocate(Index bytes) { return heap_.make<Buffer>(pool_, bytes); }

    /// A record of memory that is not the backend's own, and so is not counted.
    Ref<Buffer> borrow(const void* data, Access access) {
        Ref<Buffer> buffer = heap_.make<Buffer>(data, access);
        buffer->version = ++tape_.writes;
        return buffer;
    }

    /// Whether kernels can read the host's own memory.
    bool on_host() const { return pool_.source().on_host(); }

    const MemoryUse& memory() const { return pool_.use(); }
    void reset_peak() { pool_.reset_peak(); }

    /// Takes this much from the system now, in one piece: the `pool` of a Forecast.
    void reserve(Index bytes) { pool_.reserve(bytes); }
    /// From now on, holding more than this is an out-of-memory error.
    void limit_memory(Index bytes) { pool_.set_limit(bytes); }

    Heap& heap() { return heap_; }
    Mode& mode() { return mode_; }
    Tape& tape() { return tape_; }

    /// The number of optimizer steps so far, which dropout masks depend on. It lies in the backend's memory.
    std::uint64_t* step_counter() const { return reinterpret_cast<std::uint64_t*>(step_counter_->data()); }

protected:
    explicit Runtime(std::unique_ptr<ChunkSource> source)
        : pool_(std::move(source)),
          heap_(pool_.source().books()),
          step_counter_(allocate(sizeof(std::uint64_t))),
          tape_{std::pmr::vector<Ref<Shared>>{heap_.resource()}} {}

    ~Runtime() {
        step_counter_ = {};
        if (heap_.live_objects() == 0) return;
        // Going on would leave those tensors pointing at freed memory, and a destructor cannot throw.
        std::fputs("graft: a backend was destroyed before its tensors; declare it before them\n", stderr);
        std::abort();
    }

private:
    Pool pool_;
    Heap heap_;
    Ref<Buffer> step_counter_;
    Mode mode_;
    Tape tape_;
};

/// Sets a backend's mode until the end of the scope.
class ModeScope {
public:
    ModeScope(Runtime& backend, Mode mode)
        : backend_(backend), outer_(std::exchange(backend.mode(), std::move(mode))) {}
    ModeScope(const ModeScope&) = delete;
    ModeScope& operator=(const ModeScope&) = delete;
    ~ModeScope() { backend_.mode() = std::move(outer_); }

private:
    Runtime& backend_;
    Mode outer_;
};

/// Turns off recording and dropout until the end of the scope.
class Inference : public ModeScope {
public:
    explicit Inference(Runtime& backend) : ModeScope(backend, {.recording = false, .training = false}) {}
};

}  // namespace graft
