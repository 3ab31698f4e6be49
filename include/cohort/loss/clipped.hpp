// Policy losses that clip the ratio ρ = π / π_old: PPO, GSPO and GMPO.
#pragma once

#include <cmath>
#include <limits>
#include <string_view>

#include "cohort/loss/loss.hpp"

namespace cohort {
namespace detail {

/// max(−A·ρ, −A·clip(ρ, lowest, highest))
template <class T>
COHORT_HOST_DEVICE TokenLoss<T> pessimistic(T advantage, TokenLoss<T> ratio, T lowest, T highest) {
  const T plain = -advantage * ratio.value;
  const T bounded = -advantage * clamp(ratio.value, lowest, highest);
  const bool clipped = bounded > plain;
  // A product, since which tokens are clipped is random, and a branch on it would be slow.
  const T slope = T(1 - int{clipped}) * -advantage * ratio.slope;
  return {bounded > plain ? bounded : plain, slope, clipped};
}

}  // namespace detail

/// PPO (Schulman et al., 2017): max(−A·ρ, −A·clip(ρ, 1 − low, 1 + high)).
struct ClippedPolicy {
  static constexpr std::string_view name = "ppo";
  double low = 0.2;
  double high = 0.2;
  /// Where A < 0, the loss stays below −A·dual_clip (Ye et al., 2020).
  double dual_clip = std::numeric_limits<double>::infinity();

  void fields(auto& visit) {
    visit("low", low);
    visit("high", high);
    visit("dual_clip", dual_clip);
  }

  static LossTraits traits() { return {.zero_without_advantage = true}; }

  void check() const {
    detail::check_at_least("ppo: low", low, 0);
    detail::check_at_least("ppo: high", high, 0);
    require(dual_clip > 1, "ppo: dual_clip is ", dual_clip, "; it must be above 1");
  }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const TokenLoss<T> ratio = bounded_exp(token.log_ratio);
    if (ratio.value > T(dual_clip) && token.advantage < 0) {
      return {-token.advantage * T(dual_clip), T(0), true};
    }
    return detail::pessimistic(token.advantage, ratio, T(1 - low), T(1 + high));
  }
};

/// GSPO (Zheng et al., 2025): PPO on the row's ratio exp(mean log ρ), whose log is held below 10.
/// The gradient is the paper's GSPO-token, which equals GSPO's where a row has one advantage.
struct Gspo {
  static constexpr std::string_view name = "gspo";
  double low = 3e-4;
  double high = 4e-4;

  void fields(auto& visit) {
    visit("low", low);
    visit("high", high);
  }

  static LossTraits traits() {
    return {.aggregation = Aggregation::seq_mean_token_mean, .zero_without_advantage = true};
  }

  void check() const {
    detail::check_at_least("gspo: low", low, 0);
    detail::check_at_least("gspo: high", high, 0);
  }

  template <class T>
  COHORT_HOST_DEVICE T row_term(const PolicyToken<T>& token) const {
    return token.log_ratio;
  }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const bool capped = token.row_mean > 10;
    const T ratio = std::exp(capped ? T(10) : token.row_mean);
    return detail::pessimistic<T>(token.advantage, {ratio, capped ? T(0) : ratio}, T(1 - low),
                                  T(1 + high));
  }
};

/// GMPO (Zhao et al., 2025): −Ā·exp(mean log ρ), where each log ρ is first clipped to
/// [−low, high] on the side that its advantage favours.
struct Gmpo {
  static constexpr std::string_view name = "gmpo";
  double low = 0.4;
  double high = 0.4;

  void fields(auto& visit) {
    visit("low", low);
    visit("high", high);
  }

  static LossTraits traits() {
    return {.aggregation = Aggregation::seq_mean_token_mean, .zero_without_advantage = true};
  }

  void check() const {
    detail::check_at_least("gmpo: low", low, 0);
    detail::check_at_least("gmpo: high", high, 0);
  }

  template <class T>
  COHORT_HOST_DEVICE T row_term(const PolicyToken<T>& token) const {
    if (token.advantage > 0) {
      return token.log_ratio > T(high) ? T(high) : token.log_ratio;
    }
    if (token.advantage < 0) {
      return token.log_ratio < T(-low) ? T(-low) : token.log_ratio;
    }
    return 0;
  }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const TokenLoss<T> ratio = bounded_exp(token.row_mean);
    const bool clipped = token.advantage != 0 && row_term(token) != token.log_ratio;
    const bool moves = token.advantage != 0 && !clipped;
    return {-token.row_advantage * ratio.value, moves ? -token.row_advantage * ratio.slope : T(0),
            clipped};
  }
};

}  // namespace cohort
