// A GPU, its memory, and the stream that everything runs on.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <graft/backend/pool.hpp>
#include <graft/kernels/cuda/launch.cuh>

namespace graft {

/// Why GPU `index` cannot be used, or nothing if it can. This is safe to call on a machine with no driver.
inline std::optional<std::string> cuda_problem(int index = 0) {
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
        return message("there is no usable GPU: ", cudaGetErrorString(status));
    }
    if (index < 0 || index >= count) return message("there is no GPU ", index, "; this machine has ", count);
    cudaDeviceProp device{};
    gpu::check(cudaGetDeviceProperties(&device, index), "describing the GPU");
    if (device.major >= 8) return std::nullopt;
    return message("the ", device.name, " is sm_", device.major, device.minor, "; graft needs sm_80 or newer");
}

namespace gpu {

/// Owns a handle of the runtime or of a library. A destructor cannot report; the next call's check does.
template <auto Destroy>
struct Destroyer {
    void operator()(auto* handle) const { Destroy(handle); }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

inline Event make_event(unsigned flags) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "creating an event");
    return Event{event};
}

inline Owned<Stream, cudaStreamDestroy> make_stream() {
    Stream stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    return Owned<Stream, cudaStreamDestroy>{stream};
}

inline bool capturing(Stream stream) {
    cudaStreamCaptureStatus status{};
    check(cudaStreamIsCapturing(stream, &status), "asking about the stream");
    return status != cudaStreamCaptureStatusNone;
}

/// The seconds that the GPU takes over what `work` puts on the stream. This waits for it.
template <std::invocable Work>
double device_seconds(Stream stream, Work work) {
    const Event start = make_event(cudaEventDefault);
    const Event stop = make_event(cudaEventDefault);
    check(cudaEventRecord(start.get(), stream), "starting a timer");
    work();
    check(cudaEventRecord(stop.get(), stream), "stopping a timer");
    check(cudaEventSynchronize(stop.get()), "running kernels");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "reading a timer");
    return milliseconds / 1e3;
}

/// All work is on one stream, so a block that the pool takes back can be given out again at once: whatever uses it
/// next runs after whatever used it last. cudaFree itself waits for the device.
class DeviceChunks final : public ChunkSource {
public:
    /// Makes GPU `index` this thread's current one.
    explicit DeviceChunks(int index) {
        if (const auto problem = cuda_problem(index)) fail(*problem);
        check(cudaSetDevice(index), "choosing the GPU");
    }

    std::byte* acquire(Index bytes) override {
        void* chunk = nullptr;
        const cudaError_t status = cudaMalloc(&chunk, bytes);
        if (status == cudaErrorMemoryAllocation) {
            cudaGetLastError();  // or a library would later take it for its own
            return nullptr;
        }
        check(status, "allocating memory");
        return static_cast<std::byte*>(chunk);
    }

    void release(std::byte* chunk) override {
        released_.emplace_back(chunk);
        if (!keeping_) released_.clear();
    }

    /// A graph remembers addresses, so while there is one, no chunk goes back to the system.
    void keep_released(bool keep) {
        keeping_ = keep;
        if (!keep) released_.clear();
    }

private:
    std::vector<Owned<void*, cudaFree>> released_;
    bool keeping_ = false;
};

/// Copies to the device through a ring of pinned slots. The host waits only when it is a whole ring ahead.
class Staging {
public:
    static constexpr Index slot_bytes = Index{1} << 20;
    static constexpr int slots = 32;

    Staging() {
        void* memory = nullptr;
        check(cudaMallocHost(&memory, slots * slot_bytes), "pinning host memory");
        memory_.reset(memory);
        for (Event& event : emptied_) event = make_event(cudaEventDisableTiming);
    }

    void upload(Stream stream, std::byte* device, const std::byte* host, Index bytes) {
        for (Index done = 0; done < bytes; done += slot_bytes, next_ = (next_ + 1) % slots) {
            const Index count = std::min(slot_bytes, bytes - done);
            std::byte* const slot = static_cast<std::byte*>(memory_.get()) + next_ * slot_bytes;
            check(cudaEventSynchronize(emptied_[next_].get()), "running kernels");
            std::memcpy(slot, host + done, count);
            check(cudaMemcpyAsync(device + done, slot, count, cudaMemcpyHostToDevice, stream), "uploading");
            check(cudaEventRecord(emptied_[next_].get(), stream), "uploading");
        }
    }

private:
    Owned<void*, cudaFreeHost> memory_;
    std::array<Event, slots> emptied_;
    int next_ = 0;
};

}  // namespace gpu
}  // namespace graft
