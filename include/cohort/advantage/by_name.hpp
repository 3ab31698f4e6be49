// Every estimator of the library, chosen at run time.
#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/baselines.hpp"
#include "cohort/advantage/distill.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/advantage/returns.hpp"
#include "cohort/advantage/step_wise.hpp"
#include "cohort/advantage/whitened.hpp"
#include "cohort/core/spec.hpp"

namespace cohort {

/// An estimator for experiences that holds any one of the library's.
struct AnyEstimator {
  std::variant<Grpo, StepWiseGrpo, Gigpo, Rloo, Reinforce, ReinforcePlusPlus,
               ReinforcePlusPlusBaseline, Remax, Opo, PassAtK, Opmd, Gae, OnPolicyDistill, Gdpo>
      chosen{};

  template <Backend B>
  AdvantageStats assign(B& backend, std::vector<Experience>& rows) const {
    return std::visit([&](const auto& one) { return advantages(backend, one, rows); }, chosen);
  }
};

namespace detail {

inline Spec& read_grpo(Spec& spec, Grpo& grpo) {
  return spec.read("epsilon", grpo.epsilon)
      .read("scale", grpo.scale,
            {{"group", Scale::group}, {"batch", Scale::batch}, {"none", Scale::none}})
      .read("ddof", grpo.ddof)
      .read("keep_lone", grpo.keep_lone);
}

// The keys of each estimator are the names of its members.
inline void read_options(Spec& spec, Grpo& e) {
  read_grpo(spec, e);
}

inline void read_options(Spec& spec, StepWiseGrpo& e) {
  read_grpo(spec, e.grpo).read("step_norm", e.step_norm);
}

inline void read_options(Spec& spec, Gigpo& e) {
  read_grpo(spec, e.grpo).read("omega", e.omega).read("gamma", e.gamma);
  spec.read("state_key", e.state_key).read("reward_key", e.reward_key);
  spec.read("pool_tasks", e.pool_tasks);
}

inline void read_options(Spec& spec, Gdpo& e) {
  read_grpo(spec, e.grpo).read_each("weight.", e.weights);
  spec.read("over", e.over, {{"rows", NormalizeOver::rows}, {"tokens", NormalizeOver::tokens}});
}

inline void read_options(Spec& spec, Rloo& e) {
  spec.read("keep_lone", e.keep_lone);
}

inline void read_options(Spec& spec, Opo& e) {
  spec.read("keep_lone", e.keep_lone);
}

inline void read_options(Spec& spec, ReinforcePlusPlusBaseline& e) {
  spec.read("keep_lone", e.keep_lone);
}

inline void read_options(Spec&, Reinforce&) {}

inline void read_options(Spec& spec, ReinforcePlusPlus& e) {
  spec.read("gamma", e.gamma).read("whiten", e.whiten);
}

inline void read_options(Spec& spec, Remax& e) {
  spec.read("key", e.key);
}

inline void read_options(Spec& spec, PassAtK& e) {
  spec.read("epsilon", e.epsilon).read("normalize", e.normalize);
}

inline void read_options(Spec& spec, Opmd& e) {
  spec.read("baseline", e.baseline,
            {{"mean", OpmdBaseline::mean}, {"log_mean_exp", OpmdBaseline::log_mean_exp}});
  spec.read("tau", e.tau).read("keep_lone", e.keep_lone);
}

inline void read_options(Spec& spec, Gae& e) {
  spec.read("gamma", e.gamma).read("lambda", e.lambda).read("whiten", e.whiten);
}

inline void read_options(Spec& spec, OnPolicyDistill& e) {
  spec.read("coefficient", e.coefficient);
}

template <class E>
AnyEstimator make_estimator(Spec& spec) {
  E estimator;
  read_options(spec, estimator);
  return {spec.finish(estimator)};
}

inline Choices<Maker<AnyEstimator>> estimators() {
  return {{"grpo", make_estimator<Grpo>},
          {"step_wise_grpo", make_estimator<StepWiseGrpo>},
          {"gigpo", make_estimator<Gigpo>},
          {"rloo", make_estimator<Rloo>},
          {"reinforce", make_estimator<Reinforce>},
          {"reinforce_plus_plus", make_estimator<ReinforcePlusPlus>},
          {"reinforce_plus_plus_baseline", make_estimator<ReinforcePlusPlusBaseline>},
          {"remax", make_estimator<Remax>},
          {"opo", make_estimator<Opo>},
          {"pass_at_k", make_estimator<PassAtK>},
          {"opmd", make_estimator<Opmd>},
          {"gae", make_estimator<Gae>},
          {"on_policy_distill", make_estimator<OnPolicyDistill>},
          {"gdpo", make_estimator<Gdpo>}};
}

}  // namespace detail

inline std::vector<std::string_view> estimator_names() {
  return detail::names_of(detail::estimators());
}

/// From `name` or `name:key=value,…`, such as `grpo:epsilon=1e-4`. An unknown name or key is an
/// error that lists the known ones.
inline AnyEstimator estimator_by_name(std::string_view text) {
  detail::Spec spec(text);
  return detail::choose("estimator", spec.name(), detail::estimators())(spec);
}

}  // namespace cohort
