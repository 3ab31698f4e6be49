// Every estimator of the library, chosen at run time.
#pragma once

#include <string_view>

#include "cohort/advantage/any_estimator.hpp"
#include "cohort/advantage/baselines.hpp"
#include "cohort/advantage/distill.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/advantage/returns.hpp"
#include "cohort/advantage/step_wise.hpp"
#include "cohort/advantage/whitened.hpp"
#include "cohort/core/registry.hpp"

namespace cohort {

/// The library's estimators. Add your own to the result.
inline Registry<AnyEstimator> estimators() {
  return Registry<AnyEstimator>("estimator")
      .add("grpo", Grpo{})
      .add("step_wise_grpo", StepWiseGrpo{})
      .add("gigpo", Gigpo{})
      .add("rloo", Rloo{})
      .add("reinforce", Reinforce{})
      .add("reinforce_plus_plus", ReinforcePlusPlus{})
      .add("reinforce_plus_plus_baseline", ReinforcePlusPlusBaseline{})
      .add("remax", Remax{})
      .add("opo", Opo{})
      .add("pass_at_k", PassAtK{})
      .add("opmd", Opmd{})
      .add("gae", Gae{})
      .add("on_policy_distill", OnPolicyDistill{})
      .add("gdpo", Gdpo{});
}

/// From `name` or `name:key=value,…`, such as `grpo:epsilon=1e-4`.
inline AnyEstimator estimator_by_name(std::string_view text,
                                      const Registry<AnyEstimator>& known = estimators()) {
  return known.make(text);
}

}  // namespace cohort
