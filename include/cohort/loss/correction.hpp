// Importance weights for a sampler whose log-probs differ from the trainer's.
#pragma once

#include <vector>

#include "cohort/experience/experience.hpp"
#include "cohort/experience/moments.hpp"
#include "cohort/loss/token.hpp"

namespace cohort {

enum class CorrectionLevel { none, token, sequence };

/// Weights the policy loss by w = exp(d) for each token, or exp(Σd) for the row, where
/// d = ℓ_old − ℓ_sampler (Yao et al., 2025). No gradient flows through w. Without `old_logprobs`,
/// ℓ_old is the log-prob being trained, which is right for one update a rollout.
struct RolloutCorrection {
  CorrectionLevel level = CorrectionLevel::none;
  double low = 0;
  double high = 2;
  bool zero_outside = false;  ///< A weight outside [low, high] becomes 0, and not the bound.
  double divisor = 1;         ///< Of every weight. The mean of `weight_moments` normalises them.

  /// In a spec, the level is the name.
  void fields(auto& visit) {
    visit("low", low);
    visit("high", high);
    visit("zero_outside", zero_outside);
    visit("divisor", divisor);
  }

  void check() const {
    detail::check_band("correction", low, high);
    detail::check_positive("correction: divisor", divisor);
  }

  template <class T>
  COHORT_HOST_DEVICE T weight(T difference) const {
    const T raw = bounded_exp(difference).value;
    const T bounded = detail::clamp(raw, T(low), T(high));
    return zero_outside && (raw < T(low) || raw > T(high)) ? T(0) : bounded / T(divisor);
  }
};

/// The weights of a step: over trained tokens, or at the sequence level over rows that take
/// part. They need `logprobs` and `old_logprobs`. The moments of shards add up.
inline Moments weight_moments(const RolloutCorrection& correction,
                              const std::vector<Experience>& rows) {
  check(rows);
  correction.check();
  Moments weights;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    const Experience& row = rows[i];
    if (!takes_part(row)) {
      continue;
    }
    detail::require_field(row.logprobs, i, "logprobs");
    detail::require_field(row.old_logprobs, i, "old_logprobs");
    double sum = 0;
    for (Index t = 0; t < row.response_length(); ++t) {
      const double difference = row.acted(t) ? double(row.old_logprobs[t]) - row.logprobs[t] : 0;
      sum += difference;
      if (row.acted(t) && correction.level == CorrectionLevel::token) {
        weights += {1, correction.weight(difference)};
      }
    }
    if (correction.level != CorrectionLevel::token) {
      weights += {1, correction.level == CorrectionLevel::none ? 1 : correction.weight(sum)};
    }
  }
  return weights;
}

}  // namespace cohort
