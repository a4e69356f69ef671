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
    CudaGraph(Cuda<T>& backend, Step step) : scope_{backend} {
        require(backend.phase_ == Phase::eager, "a backend can have one CudaGraph at a time");
        step();
        backend.enter(Phase::capturing);
        scope_.entered = true;
        // Relaxed, since the pool may have to grow.
        gpu::check(cudaStreamBeginCapture(backend.stream(), cudaStreamCaptureModeRelaxed), "starting a capture");
        step();
        cudaGraph_t recorded = nullptr;
        gpu::check(cudaStreamEndCapture(backend.stream(), &recorded), "ending a capture");
        const gpu::Owned<cudaGraph_t, cudaGraphDestroy> owner{recorded};
        backend.enter(Phase::replaying);
        cudaGraphExec_t ready = nullptr;
        gpu::check(cudaGraphInstantiate(&ready, recorded, 0), "preparing a graph");
        graph_.reset(ready);
    }

    CudaGraph(const CudaGraph&) = delete;
    CudaGraph& operator=(const CudaGraph&) = delete;

    void replay() { gpu::check(cudaGraphLaunch(graph_.get(), scope_.backend.stream()), "replaying a graph"); }

private:
    using Phase = typename Cuda<T>::Phase;

    /// However the graph ends, the backend is usable again.
    struct Scope {
        Cuda<T>& backend;
        bool entered = false;

        ~Scope() {
            if (!entered) return;
            if (backend.phase_ == Phase::capturing) run_unfinished(backend.stream());
            backend.enter(Phase::eager);
        }

        /// A step that failed halfway has marked values, such as DoRA's norms, as computed. So they must be.
        static void run_unfinished(cudaStream_t stream) {
            cudaGraph_t recorded = nullptr;
            if (cudaStreamEndCapture(stream, &recorded) != cudaSuccess) return;
            cudaGraphExec_t ready = nullptr;
            if (cudaGraphInstantiate(&ready, recorded, 0) == cudaSuccess) {
                cudaGraphLaunch(ready, stream);
                cudaGraphExecDestroy(ready);
            }
            cudaGraphDestroy(recorded);
        }
    };

    Scope scope_;
    gpu::Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

}  // namespace graft
