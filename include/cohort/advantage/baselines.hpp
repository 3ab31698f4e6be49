// Estimators that differ from GRPO in their baseline: RLOO, OPO, OPMD, pass@k, and none at all.
#pragma once

#include <algorithm>
#include <cmath>

#include "cohort/advantage/group.hpp"
#include "cohort/core/spec.hpp"

namespace cohort {

/// REINFORCE (Williams, 1992): A = r, whatever the group.
struct Reinforce {
  static constexpr bool keep_lone = true;

  void operator()(const Group& group, View<double> out) const {
    std::copy(group.rewards.begin(), group.rewards.end(), out.begin());
  }
};

/// RLOO (Ahmadian et al., 2024): r less the mean of the others, which is n·(r − μ) / (n − 1).
struct Rloo {
  bool keep_lone = false;  ///< A group of one gets A = r, and not 0.

  void fields(auto& visit) { visit("keep_lone", keep_lone); }

  void operator()(const Group& group, View<double> out) const {
    const auto n = static_cast<double>(out.size());
    for (Index i = 0; i < out.size(); ++i) {
      out[i] = n > 1 ? (group.rewards[i] - group.moments.mean) * n / (n - 1) : group.rewards[i];
    }
  }
};

/// OPO (Hao et al., 2025): A = r − Σ len·r / Σ len, where len counts a row's trained tokens.
struct Opo {
  bool keep_lone = false;  ///< A group of one gets A = r, and not 0.

  void fields(auto& visit) { visit("keep_lone", keep_lone); }

  void operator()(const Group& group, View<double> out) const {
    require(!group.lengths.empty(), "opo: lengths is missing; pass RowFacts::lengths");
    double excess = 0;
    double length = 0;
    for (Index i = 0; i < out.size(); ++i) {
      require(group.lengths[i] >= 0, "opo: lengths holds ", group.lengths[i]);
      excess += static_cast<double>(group.lengths[i]) * (group.rewards[i] - group.moments.mean);
      length += static_cast<double>(group.lengths[i]);
    }
    const double baseline = group.moments.mean + (length > 0 ? excess / length : 0);
    for (Index i = 0; i < out.size(); ++i) {
      out[i] = group.rewards[i] - (out.size() > 1 ? baseline : 0);
    }
  }
};

enum class OpmdBaseline { mean, log_mean_exp };

inline Choices<OpmdBaseline> choices_of(OpmdBaseline) {
  return {{"mean", OpmdBaseline::mean}, {"log_mean_exp", OpmdBaseline::log_mean_exp}};
}

/// Online policy mirror descent (Kimi Team, 2025): A = r − μ, or r − τ·log mean exp(r / τ).
struct Opmd {
  OpmdBaseline baseline = OpmdBaseline::mean;
  double tau = 1;
  bool keep_lone = false;  ///< A group of one gets A = r, and not 0.

  void fields(auto& visit) {
    visit("baseline", baseline);
    visit("tau", tau);
    visit("keep_lone", keep_lone);
  }

  void check() const { detail::check_positive("opmd: tau", tau); }

  void operator()(const Group& group, View<double> out) const {
    double level = group.moments.mean;
    if (baseline == OpmdBaseline::log_mean_exp) {
      const double best = *std::max_element(group.rewards.begin(), group.rewards.end());
      double sum = 0;
      for (const double reward : group.rewards) {
        sum += std::exp((reward - best) / tau);
      }
      level = best + tau * std::log(sum / static_cast<double>(out.size()));
    }
    for (Index i = 0; i < out.size(); ++i) {
      out[i] = group.rewards[i] - (out.size() > 1 ? level : 0);
    }
  }
};

/// Pass@k (Tang et al., 2025): the best row gets its lead over the second, divided by σ + ε if
/// `normalize` is set. The others get 0.
struct PassAtK {
  double epsilon = 1e-6;
  bool normalize = true;

  void fields(auto& visit) {
    visit("epsilon", epsilon);
    visit("normalize", normalize);
  }

  void check() const { detail::check_not_negative("pass_at_k: epsilon", epsilon); }

  void operator()(const Group& group, View<double> out) const {
    const View<const double> rewards = group.rewards;
    const Index best = std::max_element(rewards.begin(), rewards.end()) - rewards.begin();
    double second = rewards[best == 0 ? 1 : 0];
    for (Index i = 0; i < out.size(); ++i) {
      second = i == best ? second : std::max(second, rewards[i]);
      out[i] = 0;
    }
    const double divisor = normalize ? group.moments.deviation() + epsilon : 1;
    out[best] = divisor > 0 ? (rewards[best] - second) / divisor : 0;
  }
};

}  // namespace cohort
