// Importance weights for a sampler whose log-probs differ from the trainer's.
#pragma once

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

  void check() const {
    detail::require(low >= 0 && low <= high, "correction: low is ", low, " and high is ", high,
                    "; they must satisfy 0 <= low <= high");
  }

  template <class T>
  COHORT_HOST_DEVICE T weight(T difference) const {
    const T raw = detail::bounded_exp(difference).value;
    const T bounded = detail::clamp(raw, T(low), T(high));
    return zero_outside && (raw < T(low) || raw > T(high)) ? T(0) : bounded;
  }
};

}  // namespace cohort
