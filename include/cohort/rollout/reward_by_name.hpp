// Chooses a reward by name, for flags and configuration files.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/core/spec.hpp"
#include "cohort/rollout/math_reward.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/rewards/countdown_reward.hpp"
#include "cohort/rollout/rewards/exec_reward.hpp"
#include "cohort/rollout/rewards/http_reward.hpp"
#include "cohort/rollout/rewards/regex_reward.hpp"
#include "cohort/rollout/rewards/text_rewards.hpp"
#include "cohort/rollout/rewards/weighted_sum.hpp"

namespace cohort {
namespace detail {

inline Choices<Maker<AnyReward>> reward_makers() {
  return {
      {"math",
       [](Spec& spec) -> AnyReward {
         MathReward made;
         return spec.read("field", made.field).finish(made);
       }},
      {"exact",
       [](Spec& spec) -> AnyReward {
         ExactMatchReward made;
         return spec.read("field", made.field).read("ignore_case", made.ignore_case).finish(made);
       }},
      {"format",
       [](Spec& spec) -> AnyReward {
         std::string tags = "think+answer";
         spec.read("tags", tags);
         std::ranges::replace(tags, '+', ' ');
         const std::vector<std::string_view> names = words_of(tags);
         return spec.finish(FormatReward{std::vector<std::string>(names.begin(), names.end())});
       }},
      {"length",
       [](Spec& spec) -> AnyReward {
         using Unit = LengthReward::Unit;
         LengthReward made;
         spec.read("min", made.min).read("max", made.max).read("fade", made.fade);
         spec.read<Unit>("unit", made.unit,
                         {{"characters", Unit::characters}, {"words", Unit::words}});
         return spec.finish(made);
       }},
      {"repetition",
       [](Spec& spec) -> AnyReward {
         RepetitionReward made;
         return spec.read("words", made.words).finish(made);
       }},
      {"countdown", [](Spec& spec) -> AnyReward {
         CountdownReward made;
         return spec.read("partial", made.partial).finish(made);
       }}};
}

}  // namespace detail

/// The reward called "math", "exact", "format", "length", "repetition" or "countdown", with its
/// members as in "length:max=200,unit=words"; or "regex:PATTERN", "exec:COMMAND" or "http://…".
inline AnyReward reward_by_name(std::string_view name, const ExecOptions& exec = {},
                                const HttpOptions& http = {}) {
  const std::string_view kind = name.substr(0, name.find(':'));
  const std::string rest(name.substr(std::min(kind.size() + 1, name.size())));
  if (kind == "regex") {
    return RegexReward(rest);
  }
  if (kind == "exec") {
    return ExecReward(rest, exec);
  }
  if (kind == "http" || kind == "https") {
    return HttpReward(std::string(name), http);
  }
  const auto makers = detail::reward_makers();
  for (const auto& [known, make] : makers) {
    if (known == kind) {
      detail::Spec spec(name);
      return make(spec);
    }
  }
  fail("unknown reward '", kind, "'; choose one of: ", join_names(detail::names_of(makers)),
       ", regex:PATTERN, exec:COMMAND, http://ADDRESS");
}

struct WeightedName {
  double weight = 1;
  std::string name{};  ///< as for `reward_by_name`
};

/// The sum of rewards by name. Each part is called by its kind, such as "exec", and a kind's later
/// terms "exec_2" and so on, which keeps commands and addresses out of the metrics.
inline WeightedSum weighted_sum_by_name(const std::vector<WeightedName>& names,
                                        const ExecOptions& exec = {},
                                        const HttpOptions& http = {}) {
  std::vector<WeightedSum::Term> terms;
  std::vector<std::string> kinds;
  for (const auto& [weight, name] : names) {
    const std::string& kind = kinds.emplace_back(name.substr(0, name.find(':')));
    const auto count = std::ranges::count(kinds, kind);
    terms.push_back(
        {weight, count == 1 ? kind : concat(kind, '_', count), reward_by_name(name, exec, http)});
  }
  return WeightedSum(std::move(terms));
}

}  // namespace cohort
