// Copies to and from pinned memory on a stream of their own, which a GPU runs beside its kernels.
#pragma once

#include <memory>

#include <graft/backend/cuda_device.cuh>
#include <graft/backend/host_link.hpp>

namespace graft::gpu {

class PinnedChunks final : public ChunkSource {
public:
    std::byte* acquire(Index bytes) override {
        void* chunk = nullptr;
        check(cudaMallocHost(&chunk, bytes), "pinning host memory for the inputs of blocks");
        return static_cast<std::byte*>(chunk);
    }

    void release(std::byte* chunk) override {
        cudaDeviceSynchronize();  // a queued copy may still read it
        cudaFreeHost(chunk);
    }
};

class CopyStream final : public HostLink {
public:
    explicit CopyStream(Stream compute) : HostLink(std::make_unique<PinnedChunks>()), compute_(compute) {}

    void to_host(void* to, const void* from, Index bytes) override { copy(to, from, bytes, cudaMemcpyDeviceToHost); }
    void to_device(void* to, const void* from, Index bytes) override { copy(to, from, bytes, cudaMemcpyHostToDevice); }

    /// Destructors call this, so the next copy reports a failure.
    void join() noexcept override {
        const cudaError_t status = cudaStreamWaitEvent(compute_, copied_.get(), 0);
        if (status != cudaSuccess) joined_ = status;
    }

private:
    // A wait is for the event's latest record when it is queued, so two events serve all copies.
    void copy(void* to, const void* from, Index bytes, cudaMemcpyKind direction) {
        require(!capturing(compute_), "a step that is captured cannot offload");
        check(joined_, "offloading");
        check(cudaEventRecord(computed_.get(), compute_), "offloading");
        check(cudaStreamWaitEvent(copies_.get(), computed_.get(), 0), "offloading");
        check(cudaMemcpyAsync(to, from, bytes, direction, copies_.get()), "offloading");
        check(cudaEventRecord(copied_.get(), copies_.get()), "offloading");
    }

    Stream compute_;
    Owned<Stream, cudaStreamDestroy> copies_ = make_stream();
    Event computed_ = make_event(cudaEventDisableTiming);
    Event copied_ = make_event(cudaEventDisableTiming);
    cudaError_t joined_ = cudaSuccess;
};

}  // namespace graft::gpu
