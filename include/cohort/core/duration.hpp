// A length of time, as people say it.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "cohort/core/error.hpp"

namespace cohort {

/// Such as "0.42 s", "45 s", "3 min 20 s" or "2 h 5 min".
inline std::string duration_text(double seconds) {
  const auto whole = std::llround(std::min(seconds, 1e15));
  if (whole < 10) {
    return concat(std::round(seconds * 100) / 100, " s");
  }
  if (whole < 3600) {
    return whole < 100 ? concat(whole, " s") : concat(whole / 60, " min ", whole % 60, " s");
  }
  return concat(whole / 3600, " h ", whole / 60 % 60, " min");
}

}  // namespace cohort
