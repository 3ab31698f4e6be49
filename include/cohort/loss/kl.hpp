// Estimates of the KL divergence from a reference model (Schulman, 2020), and their control.
#pragma once

#include <cmath>
#include <limits>

#include "cohort/core/spec.hpp"
#include "cohort/loss/token.hpp"

namespace cohort {

/// With x = ℓ − ℓ_ref:
enum class KlEstimator {
  k1,          ///< x
  abs,         ///< |x|
  k2,          ///< x² / 2
  k3,          ///< exp(−x) + x − 1
  k3_clamped,  ///< min(k3, 10)
};

inline Choices<KlEstimator> choices_of(KlEstimator) {
  return {{"k1", KlEstimator::k1},
          {"abs", KlEstimator::abs},
          {"k2", KlEstimator::k2},
          {"k3", KlEstimator::k3},
          {"k3_clamped", KlEstimator::k3_clamped}};
}

/// The estimate at x = ℓ − ℓ_ref, and its derivative.
template <class T>
COHORT_HOST_DEVICE TokenLoss<T> kl_estimate(KlEstimator estimator, T x) {
  if (estimator == KlEstimator::k1) {
    return {x, T(1)};
  }
  if (estimator == KlEstimator::abs) {
    return {std::abs(x), T(x > 0 ? 1 : (x < 0 ? -1 : 0))};
  }
  if (estimator == KlEstimator::k2) {
    return {x * x / 2, x};
  }
  const T excess = std::expm1(-x);  // exp(−x) − 1 would cancel, and x is mostly tiny
  if (estimator == KlEstimator::k3_clamped && excess + x > 10) {
    return {T(10), T(0), true};
  }
  return {excess + x, -excess};
}

/// A KL term in the loss. It is off while `coefficient` is 0.
struct KlPenalty {
  double coefficient = 0;
  KlEstimator estimator = KlEstimator::k3;
  bool k2_gradient = false;     ///< Keeps the estimator's value, and takes k2's unbiased gradient.
  bool ratio_weighted = false;  ///< Multiplies by min(ρ, max_ratio), in the gradient too.
  double max_ratio = std::numeric_limits<double>::infinity();

  /// In a spec, the estimator is the name.
  void fields(auto& visit) {
    visit("coefficient", coefficient);
    visit("k2_gradient", k2_gradient);
    visit("ratio_weighted", ratio_weighted);
    visit("max_ratio", max_ratio);
  }

  void check() const {
    detail::check_not_negative("kl: coefficient", coefficient);
    detail::check_at_least("kl: max_ratio", max_ratio, 0);
  }

  /// One token's term, before the coefficient.
  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> term(T x, T log_ratio) const {
    TokenLoss<T> kl = kl_estimate(estimator, x);
    kl.slope = k2_gradient ? x : kl.slope;
    if (!ratio_weighted) {
      return kl;
    }
    TokenLoss<T> ratio = bounded_exp(log_ratio);
    ratio = ratio.value > max_ratio ? TokenLoss<T>{T(max_ratio), T(0)} : ratio;
    return {kl.value * ratio.value, kl.slope * ratio.value + kl.value * ratio.slope};
  }
};

/// The KL coefficient. It is fixed while `target` is 0, and else adapts (Ziegler et al., 2019):
/// β ← β·(1 + clip(KL / target − 1, ±0.2)·rows / horizon).
struct KlController {
  double coefficient = 0.001;
  double target = 0;
  double horizon = 10000;

  /// `kl` is the mean over `rows` rows that took part in the step.
  void update(double kl, Index rows) {
    detail::check_at_least("KlController: target", target, 0);
    if (target > 0 && rows > 0) {
      detail::check_finite("KlController: kl", kl);
      require(horizon > 0.2 * static_cast<double>(rows), "KlController: horizon is ", horizon,
              "; with ", rows, " rows a step it must be above a fifth of that");
      const double error = detail::clamp(kl / target - 1, -0.2, 0.2);
      coefficient *= 1 + error * static_cast<double>(rows) / horizon;
    }
  }
};

}  // namespace cohort
