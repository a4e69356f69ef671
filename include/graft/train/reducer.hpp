// Summing pieces of a backend's memory over all processes, while the backend goes on computing.
#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <vector>

#include <graft/backend/backend.hpp>
#include <graft/train/communicator.hpp>

namespace graft {

template <std::floating_point T>
class Reducer {
public:
    virtual ~Reducer() = default;

    /// Sums the row in place, as all the work that the backend has been given so far leaves it.
    virtual void start(View<T> row) = 0;
    /// Called often between start() and finish().
    virtual void poll() = 0;
    /// Work that the backend is given after this sees the sums.
    virtual void finish() = 0;
};

/// For a backend whose memory is the host's.
template <std::floating_point T>
class InPlaceReducer final : public Reducer<T> {
public:
    explicit InPlaceReducer(Communicator& processes) : processes_(processes) {}

    void start(View<T> row) override { processes_.start_sum(std::span<T>(row.data, row.cols)); }
    void poll() override { processes_.poll(); }
    void finish() override { processes_.wait(); }

private:
    Communicator& processes_;
};

/// For any backend: each row goes to the host, and comes back summed.
template <Backend B, std::floating_point T = typename B::Accum>
class StagedReducer final : public Reducer<T> {
public:
    StagedReducer(B& backend, Communicator& processes) : backend_(backend), processes_(processes) {}

    void start(View<T> row) override {
        if (started_ == stages_.size()) stages_.emplace_back();
        Stage& stage = stages_[started_++];
        stage.row = row;
        stage.values.resize(row.cols);
        backend_.download(stage.on_host(), row);
        processes_.start_sum(std::span{stage.values});
    }

    void poll() override { processes_.poll(); }

    void finish() override {
        processes_.wait();
        for (Stage& stage : std::span{stages_}.first(started_)) backend_.upload(stage.row, stage.on_host());
        started_ = 0;
    }

private:
    struct Stage {
        View<T> row;
        std::vector<T> values;

        View<T> on_host() { return {values.data(), 1, row.cols, row.cols}; }
    };

    B& backend_;
    Communicator& processes_;
    std::vector<Stage> stages_;  // kept from step to step
    std::size_t started_ = 0;
};

/// The reducer that needs nothing but a communicator.
template <Backend B>
std::unique_ptr<Reducer<typename B::Accum>> host_reducer([[maybe_unused]] B& backend, Communicator& processes) {
    using Accum = typename B::Accum;
    if constexpr (std::same_as<B, Cpu<Accum>>) {
        return std::make_unique<InPlaceReducer<Accum>>(processes);
    } else {
        return std::make_unique<StagedReducer<B>>(backend, processes);
    }
}

}  // namespace graft
