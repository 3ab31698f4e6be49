// A pipeline of operators and estimators, chosen by name.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cohort/advantage/by_name.hpp"
#include "cohort/experience/filters.hpp"
#include "cohort/experience/pipeline.hpp"
#include "cohort/experience/placeholders.hpp"
#include "cohort/experience/shaping.hpp"
#include "cohort/loss/kl_reward.hpp"
#include "cohort/loss/rejection.hpp"

namespace cohort {

/// An estimator as an operator, whose metrics are its counts. `backend` must outlive it.
template <Backend B, Estimator<B> E>
AnyOperator as_operator(B& backend, E estimator) {
  const Needs needs = needs_of(estimator);
  auto assign = [&backend, estimator = std::move(estimator)](std::vector<Experience>& rows) {
    const AdvantageStats stats = advantages(backend, estimator, rows);
    return Metrics{{"rows", stats.rows},
                   {"missing_rewards", stats.missing_rewards},
                   {"groups", stats.groups},
                   {"lone_groups", stats.lone_groups},
                   {"uniform_groups", stats.uniform_groups}};
  };
  return {std::move(assign), needs};
}

/// The library's operators. Add your own to the result.
inline Registry<AnyOperator> operators() {
  return Registry<AnyOperator>("operator")
      .add("pad_steps", PadSteps{})
      .add("pad_to_multiple", PadToMultiple{})
      .add("drop_placeholders", DropPlaceholders{})
      .add("reward_filter", RewardFilter{})
      .add("invalid_reward_filter", InvalidRewardFilter{})
      .add("variance_filter", VarianceFilter{})
      .add("dapo_filter", DapoFilter{})
      .add("overlong_penalty", OverlongPenalty{})
      .add("shape_reward", ShapeReward{})
      .add("mask_truncated", MaskTruncated{})
      .add("kl_reward", KlReward{})
      .add("reject", RolloutRejection{});
}

/// Each stage is an operator or an estimator, as `name` or `name:key=value,…`. An unknown name or
/// key is an error that lists the known ones. `backend` must outlive the pipeline.
template <Backend B>
Pipeline pipeline_by_name(B& backend, const std::vector<std::string>& stages,
                          Registry<AnyOperator> known = operators(),
                          const Registry<AnyEstimator>& known_estimators = estimators()) {
  for (const std::string& name : known_estimators.names()) {
    known.add(name, [&](Spec& spec) {
      spec.take_rest();
      return as_operator(backend, known_estimators.make(spec.text()));
    });
  }
  Pipeline pipeline;
  for (const std::string& text : stages) {
    pipeline.add(Spec(text).name(), known.make(text));
  }
  return pipeline;
}

}  // namespace cohort
