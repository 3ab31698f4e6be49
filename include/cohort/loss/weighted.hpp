// Policy losses that weigh each token, and never cut its gradient off.
#pragma once

#include <cmath>
#include <string_view>

#include "cohort/loss/loss.hpp"

namespace cohort {
namespace detail {

/// −weight·A·ℓ, with no gradient through the weight.
template <class T>
COHORT_HOST_DEVICE TokenLoss<T> weighted_logprob(const PolicyToken<T>& token, T weight,
                                                 bool clipped = false) {
  return {-weight * token.advantage * token.logprob, -weight * token.advantage, clipped};
}

}  // namespace detail

/// −A·ℓ
struct PolicyGradient {
  static constexpr std::string_view name = "policy_gradient";

  static LossTraits traits() { return {.uses_ratio = false, .zero_without_advantage = true}; }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    return detail::weighted_logprob(token, T(1));
  }
};

/// −A·ρ
struct ImportanceSampling {
  static constexpr std::string_view name = "importance_sampling";

  static LossTraits traits() { return {.zero_without_advantage = true}; }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const TokenLoss<T> ratio = bounded_exp(token.log_ratio);
    return {-token.advantage * ratio.value, -token.advantage * ratio.slope};
  }
};

/// CISPO (MiniMax, 2025): −clip(ρ, 1 − low, 1 + high)·A·ℓ, with no gradient through the ratio.
struct Cispo {
  static constexpr std::string_view name = "cispo";
  double low = 1;
  double high = 0.28;

  void fields(auto& visit) {
    visit("low", low);
    visit("high", high);
  }

  static LossTraits traits() { return {.zero_without_advantage = true}; }

  void check() const {
    detail::check_at_least("cispo: low", low, 0);
    require(high >= -low, "cispo: high is ", high, "; 1 + high must not be below 1 - low");
  }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const T ratio = bounded_exp(token.log_ratio).value;
    const T weight = detail::clamp(ratio, T(1 - low), T(1 + high));
    return detail::weighted_logprob(token, weight, weight != ratio);
  }
};

/// TOPR (Le Roux et al., 2025): −w·A·ℓ, where w is 1 if A > threshold, and else min(ρ, 1).
struct Topr {
  static constexpr std::string_view name = "topr";
  double threshold = 0;

  void fields(auto& visit) { visit("threshold", threshold); }

  static LossTraits traits() { return {.zero_without_advantage = true}; }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const bool tapered = token.advantage <= T(threshold);
    const T weight = tapered && token.log_ratio < 0 ? std::exp(token.log_ratio) : T(1);
    return detail::weighted_logprob(token, weight, tapered && token.log_ratio > 0);
  }
};

/// SAPO (Gao et al., 2025): −A·(4 / τ)·sigmoid(τ·(ρ − 1)), with τ by the sign of A.
struct Sapo {
  static constexpr std::string_view name = "sapo";
  double tau_positive = 1;
  double tau_negative = 1.05;

  void fields(auto& visit) {
    visit("tau_positive", tau_positive);
    visit("tau_negative", tau_negative);
  }

  static LossTraits traits() {
    return {.aggregation = Aggregation::seq_mean_token_mean, .zero_without_advantage = true};
  }

  void check() const {
    detail::check_positive("sapo: tau_positive", tau_positive);
    detail::check_positive("sapo: tau_negative", tau_negative);
  }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const TokenLoss<T> ratio = bounded_exp(token.log_ratio);
    const T tau = T(token.advantage > 0 ? tau_positive : tau_negative);
    const T gate = 1 / (1 + std::exp(tau * (1 - ratio.value)));
    return {-token.advantage * 4 / tau * gate,
            -token.advantage * 4 * gate * (1 - gate) * ratio.slope};
  }
};

/// Direct reward optimisation (Richemond et al., 2024): −A·ℓ + β·(log ρ)² / 2.
struct Dro {
  static constexpr std::string_view name = "dro";
  double beta = 0.05;

  void fields(auto& visit) { visit("beta", beta); }

  void check() const { detail::check_positive("dro: beta", beta); }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const T pull = T(beta) * token.log_ratio;
    return {pull * token.log_ratio / 2 - token.advantage * token.logprob, pull - token.advantage};
  }
};

}  // namespace cohort
