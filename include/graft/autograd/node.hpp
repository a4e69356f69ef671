// The graph, and the loop that runs it backward.
//
// A node is always made after the nodes it reads from. So running the newest node that has a gradient, again and
// again, visits each after all its readers, with no traversal and no count of dependencies.
#pragma once

#include <algorithm>
#include <cstdint>

#include <graft/backend/runtime.hpp>
#include <graft/kernels/common/update.hpp>

namespace graft {

class Node : public Shared {
public:
    /// The gradient gathered so far for one of the node's results; empty if none has come.
    virtual Array& gradient(int result) = 0;
    /// Passes the gradients on to the node's inputs, and lets go of all that it saved.
    virtual void run() = 0;
    /// Lets go without running.
    virtual void abandon() = 0;

    bool is_leaf() const { return order == 0; }

    std::uint64_t order = 0;
    bool ready = false;
};

/// Where a parameter's gradient ends up. It never runs, and its gradient outlives the backward pass.
class Leaf final : public Node {
public:
    explicit Leaf(Tuning initial = {}) : tuning(initial) {}

    Array& gradient(int) override { return gradient_; }
    void run() override {}
    void abandon() override {}

    Tuning tuning;
    /// No node older than this has used the parameter since this was last set to 0, which stands for no use.
    std::uint64_t first_user = 0;
    /// Whether the gradient is on its way to other processes, so that anything added now would be lost.
    bool closed = false;

private:
    Array gradient_;
};

/// One result of one node.
struct Edge {
    Ref<Node> node;
    int result = 0;

    Array& gradient() const { return node->gradient(result); }
};

/// Is told how far a backward pass has come.
class BackwardObserver {
public:
    virtual ~BackwardObserver() = default;
    /// The node of this order is the newest that has yet to run.
    virtual void before_node(std::uint64_t order) = 0;
};

namespace detail {

inline Node& as_node(const Ref<Shared>& node) { return static_cast<Node&>(*node.get()); }
inline bool older(const Ref<Shared>& a, const Ref<Shared>& b) { return as_node(a).order < as_node(b).order; }

inline void mark_ready(Tape& tape, const Ref<Node>& node) {
    if (node->is_leaf() || std::exchange(node->ready, true)) return;
    tape.ready.emplace_back(node);
    std::push_heap(tape.ready.begin(), tape.ready.end(), older);
}

/// One backward pass. However it ends, the backend is fit for the next.
class BackwardPass {
public:
    explicit BackwardPass(Runtime& backend) : tape_(backend.tape()), no_recording_(backend, {.recording = false}) {
        require(!std::exchange(tape_.running, true), "backward: called from within another backward pass");
    }
    BackwardPass(const BackwardPass&) = delete;
    BackwardPass& operator=(const BackwardPass&) = delete;
    ~BackwardPass() {
        while (!tape_.ready.empty()) as_node(take_newest()).abandon();
        tape_.running = false;
    }

    void run(BackwardObserver* observer) {
        while (!tape_.ready.empty()) {
            if (observer != nullptr) observer->before_node(as_node(tape_.ready.front()).order);
            as_node(take_newest()).run();
        }
    }

private:
    Ref<Shared> take_newest() {
        std::pop_heap(tape_.ready.begin(), tape_.ready.end(), older);
        Ref<Shared> newest = std::move(tape_.ready.back());
        tape_.ready.pop_back();
        as_node(newest).ready = false;
        return newest;
    }

    Tape& tape_;
    ModeScope no_recording_;
};

}  // namespace detail
}  // namespace graft
