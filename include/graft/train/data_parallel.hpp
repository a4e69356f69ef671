// Keeping the copies of a model in several processes equal: they start from one state, and sum their gradients.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <graft/optim/optimizer.hpp>
#include <graft/train/reducer.hpp>

namespace graft {

inline constexpr Index default_bucket_bytes = Index{4} << 20;

/// Sums an optimizer's gradients over all processes, while the step's last backward pass is still making them.
///
/// The flat buffer leaves in buckets of one size, from its end to its start, which is the order in which a backward
/// pass usually finishes it. So all processes send the same buckets in the same order, whatever their graphs.
/// The optimizer must outlive this.
template <Backend B>
class GradientExchange final : public BackwardObserver {
public:
    using Accum = typename B::Accum;

    template <UpdateRule Rule>
    GradientExchange(const Optimizer<B, Rule>& optimizer, std::unique_ptr<Reducer<Accum>> reducer,
                     Index bucket_bytes = default_bucket_bytes)
        : gradients_(optimizer.gradients()),
          reducer_(std::move(reducer)),
          bucket_(bucket_bytes / Index{sizeof(Accum)}) {
        require(bucket_ > 0, "a bucket of ", bucket_bytes, " bytes holds no gradient");
        for (const WideTensor<B>& parameter : optimizer.parameters()) {
            homes_.push_back({&parameter.leaf(), parameter.grad().view().data - gradients_.view().data});
        }
        rewind();
    }

    GradientExchange(const GradientExchange&) = delete;
    GradientExchange& operator=(const GradientExchange&) = delete;
    ~GradientExchange() override { rewind(); }

    /// Comes before the forward pass of the step's last batch, whose backward pass this then observes.
    void begin_last_batch() {
        for (const Home& home : homes_) home.leaf->first_user = 0;
    }

    void before_node(std::uint64_t order) override {
        // Nodes run newest first, so none that is left has used a parameter whose first user is newer than this one.
        while (open_ > 0 && homes_[open_ - 1].leaf->first_user > order) close_next();
        if (unsent_ < gradients_.size()) reducer_->poll();
    }

    /// Sends what is left, which is everything if this process had no batch, and waits for the sums.
    void finish() {
        while (open_ > 0) close_next();
        reducer_->finish();
        rewind();
    }

private:
    struct Home {
        Leaf* leaf;  // not owned, or the optimizer could not tell when a parameter has left its model
        Index offset;
    };

    void close_next() {
        const Home& home = homes_[--open_];
        home.leaf->closed = true;
        while (unsent_ > 0) {
            const Index first = std::max<Index>(unsent_ - bucket_, 0);
            if (first < home.offset) break;
            reducer_->start(gradients_.write().col_range(first, unsent_ - first));
            unsent_ = first;
        }
    }

    void rewind() {
        for (const Home& home : homes_) home.leaf->closed = false;
        open_ = std::ssize(homes_);
        unsent_ = gradients_.size();
    }

    WideTensor<B> gradients_;
    std::unique_ptr<Reducer<Accum>> reducer_;
    Index bucket_;
    std::vector<Home> homes_;
    Index open_ = 0;    // this many parameters, from the first, may still get a gradient
    Index unsent_ = 0;  // this many values, from the first, have yet to leave
};

namespace detail {

template <Backend B, Element T>
void copy_from_first_process(Communicator& processes, const Tensor<B, T>& tensor) {
    constexpr Index most = default_bucket_bytes / Index{sizeof(T)};
    tensor.write();  // writes to its slices would not count as a parameter's
    const Tensor<B, T> row = tensor.detached_reshape({tensor.size()});
    for (Index done = 0; done < row.size(); done += most) {
        const Tensor<B, T> part = row.detached_slice(Axis::cols, done, std::min(most, row.size() - done));
        std::vector<T> values = part.to_vector();
        processes.broadcast(std::as_writable_bytes(std::span{values}), 0);
        part.assign(values);
    }
}

}  // namespace detail

/// Gives every process the parameters, moments and step count of process 0.
template <Backend B, UpdateRule Rule>
void copy_from_first_process(Communicator& processes, Optimizer<B, Rule>& optimizer) {
    std::string layout = message(optimizer.moments().size());
    for (const WideTensor<B>& parameter : optimizer.parameters()) layout += message(parameter.shape());
    double differing = text_from(&processes, 0, layout) == layout ? 0 : 1;
    sum_over(&processes, {&differing, 1});
    require(differing == 0, "the processes do not all train parameters of the same shapes, with the same optimizer");

    for (const WideTensor<B>& parameter : optimizer.parameters()) detail::copy_from_first_process(processes, parameter);
    detail::copy_from_first_process(processes, optimizer.moments());
    UpdateState state = optimizer.state();
    processes.broadcast(std::as_writable_bytes(std::span{&state, 1}), 0);
    optimizer.restore(state);
}

/// A prediction for one step on several devices, from a ring all-reduce and equal shares. Latency is left out.
struct ExchangeForecast {
    double bytes_sent = 0;  // by each device, which receives as many
    double seconds = 0;     // on the wire
    double efficiency = 1;  // the share of a step that a device spends computing
};

/// `compute_seconds` is the time of one device's share of a step, in `batches` batches. Buckets travel during the
/// last batch's backward pass, taken as half of that batch, except for the last bucket.
inline ExchangeForecast forecast_exchange(Index gradient_bytes, Index devices, double bytes_per_second,
                                          double compute_seconds, Index batches = 1) {
    require(gradient_bytes > 0 && devices > 0 && bytes_per_second > 0 && compute_seconds > 0 && batches > 0,
            "an exchange needs gradients, a device, a bandwidth, a time and a batch, all above 0");
    const double bytes = 2.0 * (devices - 1) / devices * gradient_bytes;
    const double seconds = bytes / bytes_per_second;
    const double last_bucket = seconds * std::min(1.0, static_cast<double>(default_bucket_bytes) / gradient_bytes);
    const double exposed = std::max(last_bucket, seconds - compute_seconds / batches / 2);
    return {bytes, seconds, compute_seconds / (compute_seconds + exposed)};
}

}  // namespace graft
