// Means and variances that are exact for equal values, and that add up across shards.
#pragma once

#include <cmath>

#include "cohort/core/view.hpp"

namespace cohort {

struct Moments {
  Index count = 0;
  double mean = 0;
  double squares = 0;  ///< The sum of squared differences from the mean.

  /// Divides by `count − ddof`, and is 0 where that is not positive.
  double variance(Index ddof = 1) const {
    return count > ddof ? squares / static_cast<double>(count - ddof) : 0;
  }

  double deviation(Index ddof = 1) const { return std::sqrt(variance(ddof)); }

  /// The moments of both sets together (Chan, Golub and LeVeque, 1979).
  Moments& operator+=(const Moments& other) {
    if (other.count > 0) {
      const double share =
          static_cast<double>(other.count) / static_cast<double>(count + other.count);
      const double gap = other.mean - mean;
      squares += other.squares + gap * static_cast<double>(count) * gap * share;
      mean += gap * share;
      count += other.count;
    }
    return *this;
  }

  bool operator==(const Moments&) const = default;
};

/// Two passes over host values. Equal values give that value as the mean, and no variance.
inline Moments moments(View<const double> values) {
  if (values.empty()) {
    return {};
  }
  double excess = 0;
  for (const double value : values) {
    excess += value - values[0];
  }
  Moments result{values.size(), values[0] + excess / static_cast<double>(values.size())};
  for (const double value : values) {
    result.squares += (value - result.mean) * (value - result.mean);
  }
  return result;
}

namespace detail {

template <class Range>
Moments merge(const Range& parts) {
  Moments all;
  for (const Moments& part : parts) {
    all += part;
  }
  return all;
}

}  // namespace detail
}  // namespace cohort
