// What all optimizers share: flat gradients and moments, clipping, the schedule, and refusing a broken step.
#pragma once

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>
#include <vector>

#include <graft/optim/moments.hpp>

namespace graft {

/// Parameters stay where they are. Their gradients move into one buffer, so that the norm and the update are one
/// kernel each. A step whose gradient is not finite changes neither parameters nor moments; state() reports it.
template <Backend B, UpdateRule Rule>
class Optimizer {
public:
    using Accum = typename B::Accum;

    Optimizer(std::vector<WideTensor<B>> parameters, Rule rule, double lr, double clip, Schedule schedule,
              MomentType moments = MomentType::full)
        : parameters_(std::move(parameters)), rule_(rule), clip_(clip), schedule_(schedule) {
        require(!parameters_.empty(), "an optimizer needs at least one parameter; is an adapter attached?");
        require(clip >= 0, "the clipping norm cannot be ", clip);
        require(schedule.warmup >= 0 && (schedule.decay == Schedule::Decay::constant || schedule.steps > 0),
                "a schedule needs a warm-up of at least 0, and to decay, its number of steps");
        state_ = upload(backend(), Shape{}, std::vector{UpdateState{}});
        set_lr(lr);
        lay_out(moments);
    }

    // A copy would share the moments, yet look like a snapshot of them.
    Optimizer(const Optimizer&) = delete;
    Optimizer& operator=(const Optimizer&) = delete;
    Optimizer(Optimizer&&) noexcept = default;
    Optimizer& operator=(Optimizer&&) noexcept = default;
    ~Optimizer() = default;

    /// Clips, updates, and clears the gradients.
    void step() {
        for (const WideTensor<B>& parameter : parameters_) {
            require(parameter.edge().gradient().buffer.get() == gradients_.array().buffer.get(),
                    "step: a newer optimizer has taken over one of this one's parameters");
            require(!parameter.edge().node->unique(),
                    "step: one of the parameters is no longer in any model; make a new optimizer after loading or "
                    "replacing adapters");
            parameter.write();
        }
        backend().begin_update(state_.write().data, gradients_.view(), clip_, schedule_);
        moments_.update([&](Index window, View<Accum> moments) {
            const Index first = window_starts_[window];
            backend().update(rule_, segments_.view().col_range(first, window_starts_[window + 1] - first),
                             gradients_.write().data + window * moments_.window(), moments, state_.view().data);
        });
    }

    /// Drops the gradients without a step.
    void zero_grad() { backend().zero(gradients_.write()); }

    /// The learning rate that the schedule's factor multiplies.
    void set_lr(double lr) {
        require(lr >= 0 && std::isfinite(lr), "the learning rate cannot be ", lr);
        UpdateState next = state();
        next.peak_lr = lr;
        state_.assign({&next, 1});
    }

    /// The step count, and the latest step's gradient norm and learning rate. This waits for the device.
    UpdateState state() const { return state_.item(); }

    const std::vector<WideTensor<B>>& parameters() const { return parameters_; }
    /// Every gradient, in the parameters' order, with zeros between them for alignment.
    const WideTensor<B>& gradients() const { return gradients_; }
    /// The moments' memory. With state(), it is all that a checkpoint needs of an optimizer.
    const Tensor<B, std::byte>& moments() const { return moments_.bytes(); }

    /// Carries on from a saved state, whose step count dropout masks then follow too.
    void restore(const UpdateState& state) {
        state_.assign({&state, 1});
        const auto steps = static_cast<std::uint64_t>(state.steps);
        backend().upload(View<std::uint64_t>{backend().step_counter(), 1, 1, 1},
                         View<const std::uint64_t>{&steps, 1, 1, 1});
    }

private:
    B& backend() const { return parameters_.front().backend(); }

    static Index room_for(const WideTensor<B>& parameter) { return round_up(parameter.size(), Moment8<false>::block); }

    void lay_out(MomentType moment_type) {
        Index size = 0;
        std::unordered_set<const Node*> seen;
        for (const WideTensor<B>& parameter : parameters_) {
            require(parameter.is_parameter() && &parameter.backend() == &backend(),
                    "an optimizer takes tensors made by parameter(), all on one backend");
            require(seen.insert(parameter.edge().node.get()).second, "an optimizer was given the same parameter twice");
            size += room_for(parameter);
        }
        require(size > 0, "an optimizer's parameters hold no values");
        gradients_ = zeros<Accum>(backend(), {size});
        moments_ = {backend(), Rule::moments, size, moment_type};
        const Index window = moments_.window();

        std::vector<Segment<Accum>> segments;
        Index offset = 0;
        for (const WideTensor<B>& parameter : parameters_) {
            const auto home =
                gradients_.detached_slice(Axis::cols, offset, parameter.size()).detached_reshape(parameter.shape());
            if (parameter.grad()) backend().copy(home.write(), parameter.grad().view());
            parameter.edge().gradient() = home.array();
            for (Index first = 0; first < parameter.size(); first += segments.back().size) {
                const Index within = (offset + first) % window;
                const Index count = std::min({Segment<Accum>::max_size, parameter.size() - first, window - within});
                if (within == 0) window_starts_.push_back(std::ssize(segments));
                segments.push_back({static_cast<Accum*>(parameter.array().data) + first, within,
                                    static_cast<std::int32_t>(count), parameter.tuning()});
            }
            offset += room_for(parameter);
        }
        window_starts_.push_back(std::ssize(segments));
        segments_ = upload(backend(), {std::ssize(segments)}, segments);
    }

    std::vector<WideTensor<B>> parameters_;
    Rule rule_;
    double clip_;
    Schedule schedule_;
    WideTensor<B> gradients_;
    Moments<B> moments_;
    std::vector<Index> window_starts_;  // the first segment of each of the moments' windows
    Tensor<B, Segment<Accum>> segments_;
    Tensor<B, UpdateState> state_;
};

}  // namespace graft
