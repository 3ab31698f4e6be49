// Factors on the learning rate, by step.
#pragma once

#include "cohort/core/config.hpp"

namespace cohort {

/// Falls in a line from 1 at step 0 to `floor` at step `steps`, and stays there. With no steps it
/// is always 1.
inline double linear_decay(Index step, Index steps, double floor = 0.1) {
  if (steps <= 0) {
    return 1;
  }
  const double done = step < steps ? static_cast<double>(step) / static_cast<double>(steps) : 1;
  return 1 - done * (1 - floor);
}

}  // namespace cohort
