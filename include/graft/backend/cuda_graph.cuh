// A step recorded once and replayed with one launch, for models so small that launches would bound them.
#pragma once

#include <concepts>

#include <graft/backend/cuda.cuh>

namespace graft {

/// A replay runs the same kernels on the same memory. So the step must not upload, download or change shape; between
/// replays, assign() to its inputs and read its results. No tensor can be made until the graph is destroyed.
template <gpu::Value T>
class CudaGraph {
public:
    /// Runs `step` once for real, which chooses algorithms and leaves caches as every later step finds them, and then
    /// records it.
    template <std::invocable Step>
    CudaGraph(Cuda<T>& backend, Step step) : backend_(backend), graph_(warm_and_capture(backend, step)) {}
    CudaGraph(const CudaGraph&) = delete;
    CudaGraph& operator=(const CudaGraph&) = delete;
    ~CudaGraph() { backend_.enter(Phase::eager); }

    void replay() { graph_.launch(); }

private:
    using Phase = typename Cuda<T>::Phase;

    static gpu::Graph warm_and_capture(Cuda<T>& backend, std::invocable auto& step) {
        require(backend.phase_ == Phase::eager, "a backend can have one CudaGraph at a time");
        step();
        // A frozen weight may be assigned to between replays.
        backend.products_.remember_scales(false);
        OnFailure restore{[&] { backend.products_.remember_scales(true); }};
        gpu::Graph graph = backend.capture(step);
        restore.dismiss();
        backend.products_.remember_scales(true);
        return graph;
    }

    Cuda<T>& backend_;
    gpu::Graph graph_;
};

}  // namespace graft
