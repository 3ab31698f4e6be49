// Which HTTP failures are worth another try, and how long to pause before it.
#pragma once

#include <algorithm>

#include "cohort/core/config.hpp"

namespace cohort::detail {

inline bool is_passing_status(long status) {
  return status == 408 || status == 429 || status >= 500;
}

/// The pause after that many failures in a row. It doubles each time, up to 64 times the first.
inline double backoff_seconds(double first_seconds, Index failures) {
  constexpr Index kMostDoublings = 6;
  return first_seconds * (1 << std::clamp<Index>(failures - 1, 0, kMostDoublings));
}

}  // namespace cohort::detail
