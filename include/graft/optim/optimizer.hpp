// What all optimizers share: flat gradients and moments, clipping, the schedule, and refusing a broken step.
#pragma once

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>
#include <vector>

#include <graft/autograd/create.hpp>

namespace graft {

/// Parameters stay where they are. Their gradients move into one buffer, so that the norm and the update are one
/// kernel each. A step whose gradient is not finite changes neither parameters nor moments; state() reports it.
template <Backend B, UpdateRule Rule>
class Optimizer {
public:
    using Accum = typename B::Accum;

    Optimizer(std::vector<WideTensor<B>> parameters, Rule rule, double lr, double clip, Schedule schedule)
        : parameters_(std::move(parameters)), rule_(rule), clip_(clip), schedule_(schedule) {
        require(!parameters_.empty(), "an optimizer needs at least one parameter; is an adapter attached?");
        require(clip >= 0, "the clipping norm cannot be ", clip);
        require(schedule.warmup >= 0 && (schedule.decay == Schedule::Decay::constant || schedule.steps > 0),
                "a schedule needs a warm-up of at least 0, and to decay, its number of steps");
        state_ = upload(backend(), Shape{}, std::vector{UpdateState{}});
        set_lr(lr);
        lay_out();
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
            parameter.write();
        }
        backend().begin_update(state_.write().data, gradients_.view(), clip_, schedule_);
        backend().update(rule_, segments_.view(), gradients_.write().data, moments_.write(), state_.view().data);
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

    /// Every gradient, in the parameters' order, with zeros between them for alignment.
    const WideTensor<B>& gradients() const { return gradients_; }
    /// A row for each of the rule's moments, laid out like gradients().
    const WideTensor<B>& moments() const { return moments_; }

private:
    B& backend() const { return parameters_.front().backend(); }

    static Index room_for(const WideTensor<B>& parameter) {
        return round_up(parameter.size(), Pool::alignment / sizeof(Accum));
    }

    void lay_out() {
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
        moments_ = zeros<Accum>(backend(), {Rule::moments, size});

        std::vector<Segment<Accum>> segments;
        Index offset = 0;
        for (const WideTensor<B>& parameter : parameters_) {
            const auto home =
                gradients_.detached_slice(Axis::cols, offset, parameter.size()).detached_reshape(parameter.shape());
            if (parameter.grad()) backend().copy(home.write(), parameter.grad().view());
            parameter.edge().gradient() = home.array();
            const bool decays = static_cast<const Leaf*>(parameter.edge().node.get())->decays;
            for (Index first = 0; first < parameter.size(); first += Segment<Accum>::max_size) {
                const auto count =
                    static_cast<std::int32_t>(std::min(Segment<Accum>::max_size, parameter.size() - first));
                segments.push_back(
                    {static_cast<Accum*>(parameter.array().data) + first, offset + first, count, decays});
            }
            offset += room_for(parameter);
        }
        segments_ = upload(backend(), {std::ssize(segments)}, segments);
    }

    std::vector<WideTensor<B>> parameters_;
    Rule rule_;
    double clip_;
    Schedule schedule_;
    WideTensor<B> gradients_;
    WideTensor<B> moments_;
    Tensor<B, Segment<Accum>> segments_;
    Tensor<B, UpdateState> state_;
};

}  // namespace graft
