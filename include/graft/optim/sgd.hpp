#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include <graft/optim/optimizer.hpp>

namespace graft {

struct SgdOptions {
    double lr = 1e-2;
    double momentum = 0;
    double weight_decay = 0;
    double clip = 0;  // the largest norm of all gradients together; 0 clips nothing
    Schedule schedule{};
};

template <Backend B = Cpu<>>
class SGD : public Optimizer<B, kernels::SgdRule> {
public:
    explicit SGD(std::vector<Tensor<B, typename B::Accum>> parameters, const SgdOptions& options = {})
        : Optimizer<B, kernels::SgdRule>(std::move(parameters), rule(options), options.lr, options.clip,
                                         options.schedule) {}

private:
    static kernels::SgdRule rule(const SgdOptions& options) {
        require(options.momentum >= 0 && options.weight_decay >= 0 &&
                    std::isfinite(options.momentum + options.weight_decay),
                "SGD: momentum and weight decay must be finite and at least 0");
        return {options.momentum, options.weight_decay};
    }
};

}  // namespace graft
