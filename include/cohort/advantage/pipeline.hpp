// A pipeline of operators and estimators, chosen by name.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/advantage/by_name.hpp"
#include "cohort/experience/filters.hpp"
#include "cohort/experience/pipeline.hpp"
#include "cohort/experience/placeholders.hpp"
#include "cohort/experience/shaping.hpp"
#include "cohort/loss/by_name.hpp"
#include "cohort/loss/kl_reward.hpp"
#include "cohort/loss/rejection.hpp"

namespace cohort {

/// An estimator as an operator, whose metrics are its counts. `backend` must outlive it.
template <Backend B, Estimator<B> E>
auto as_operator(B& backend, E estimator) {
  return [&backend, estimator = std::move(estimator)](std::vector<Experience>& rows) {
    const AdvantageStats stats = advantages(backend, estimator, rows);
    return Metrics{{"rows", stats.rows},
                   {"missing_rewards", stats.missing_rewards},
                   {"groups", stats.groups},
                   {"lone_groups", stats.lone_groups},
                   {"uniform_groups", stats.uniform_groups}};
  };
}

namespace detail {

// The keys of each operator are the names of its members.
inline void read_options(Spec& spec, PadSteps& op) {
  spec.read("steps", op.steps);
  spec.read("too_long", op.too_long,
            {{"keep", TooLong::keep},
             {"drop", TooLong::drop},
             {"keep_last", TooLong::keep_last},
             {"error", TooLong::error}});
}

inline void read_options(Spec& spec, PadToMultiple& op) {
  spec.read("multiple", op.multiple);
}

inline void read_options(Spec& spec, RewardFilter& op) {
  spec.read("threshold", op.threshold);
}

inline void read_options(Spec& spec, VarianceFilter& op) {
  spec.read("threshold", op.threshold);
}

inline void read_options(Spec& spec, DapoFilter& op) {
  spec.read("key", op.key).read("threshold", op.threshold);
}

inline void read_options(Spec& spec, OverlongPenalty& op) {
  spec.read("max_length", op.max_length).read("buffer", op.buffer);
  spec.read("factor", op.factor).read("floor", op.floor);
}

inline void read_options(Spec& spec, ShapeReward& op) {
  spec.read("key", op.key).read("weight", op.weight);
  spec.read("op", op.op,
            {{"add", Shaping::add},
             {"subtract", Shaping::subtract},
             {"multiply", Shaping::multiply},
             {"divide", Shaping::divide}});
}

inline void read_options(Spec& spec, KlReward& op) {
  spec.read("coefficient", op.coefficient).read("estimator", op.estimator, kl_estimators());
}

inline void read_options(Spec& spec, RolloutRejection& op) {
  spec.read("estimator", op.estimator, kl_estimators()).read("low", op.low).read("high", op.high);
  spec.read("by", op.by,
            {{"token", RejectBy::token},
             {"sum", RejectBy::sum},
             {"mean", RejectBy::mean},
             {"max", RejectBy::max}});
}

using AddOperator = void (*)(Pipeline&, Spec&);

template <class O>
void add_operator(Pipeline& pipeline, Spec& spec) {
  O op;
  if constexpr (!std::is_empty_v<O>) {
    read_options(spec, op);
  }
  pipeline.add(spec.name(), spec.finish(op));
}

inline Choices<AddOperator> operators() {
  return {{"pad_steps", add_operator<PadSteps>},
          {"pad_to_multiple", add_operator<PadToMultiple>},
          {"drop_placeholders", add_operator<DropPlaceholders>},
          {"reward_filter", add_operator<RewardFilter>},
          {"invalid_reward_filter", add_operator<InvalidRewardFilter>},
          {"variance_filter", add_operator<VarianceFilter>},
          {"dapo_filter", add_operator<DapoFilter>},
          {"overlong_penalty", add_operator<OverlongPenalty>},
          {"shape_reward", add_operator<ShapeReward>},
          {"mask_truncated", add_operator<MaskTruncated>},
          {"kl_reward", add_operator<KlReward>},
          {"reject", add_operator<RolloutRejection>}};
}

}  // namespace detail

inline std::vector<std::string_view> operator_names() {
  return detail::names_of(detail::operators());
}

/// Each stage is an operator or an estimator, as `name` or `name:key=value,…`. An unknown name or
/// key is an error that lists the known ones. `backend` must outlive the pipeline.
template <Backend B>
Pipeline pipeline_by_name(B& backend, const std::vector<std::string>& stages) {
  detail::Choices<detail::AddOperator> known = detail::operators();
  for (const std::string_view name : estimator_names()) {
    known.emplace_back(name, nullptr);
  }
  Pipeline pipeline;
  for (const std::string& text : stages) {
    detail::Spec spec(text);
    if (const detail::AddOperator add = detail::choose("operator", spec.name(), known)) {
      add(pipeline, spec);
    } else {
      pipeline.add(spec.name(), as_operator(backend, estimator_by_name(text)));
    }
  }
  return pipeline;
}

}  // namespace cohort
