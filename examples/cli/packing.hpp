// What --batch counts: examples, or with --pack rows of --seq tokens. Batches have no padding, so no row is ever built.
#pragma once

#include <graft/train/data_order.hpp>

#include "dataset.hpp"
#include "engine.hpp"
#include "settings.hpp"

namespace graft::cli {

DataOrder order_of(const Dataset& data, const Settings& settings);

/// How the flags alone would have a step split.
MemoryPlan plan_of(const Settings& settings);

}  // namespace graft::cli
