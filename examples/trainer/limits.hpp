// The sizes of a run's batches, caches and activations, with or without a memory budget.
#pragma once

#include "cohort/train/memory.hpp"
#include "config.hpp"

namespace cohort::cli {

/// It refuses a budget that is too small, before any weight is loaded. A run that is `resumed`
/// keeps its micro-batches, as does one that has chosen their size.
MemoryPlan plan_limits(const Config& config, bool resumed);

}  // namespace cohort::cli
