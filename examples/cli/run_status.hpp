#pragma once

#include <graft/core/config.hpp>

namespace graft::cli {

/// How far a run has come. Beside the engine's state, it is all that the next step depends on.
struct RunStatus {
    Index done = 0;
    Index skipped = 0;
    /// Of the latest step.
    double loss = 0;
    Index targets = 0;
    /// The step after which held-out data was last evaluated to its end.
    Index evaluated_at = 0;

    bool has_learned() const { return done > skipped; }
};

}  // namespace graft::cli
