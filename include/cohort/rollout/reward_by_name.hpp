// Chooses a reward by name, for flags and configuration files.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/core/registry.hpp"
#include "cohort/rollout/math_reward.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/rewards/countdown_reward.hpp"
#include "cohort/rollout/rewards/json_reward.hpp"
#include "cohort/rollout/rewards/judge_reward.hpp"
#include "cohort/rollout/rewards/python_reward.hpp"
#include "cohort/rollout/rewards/regex_reward.hpp"
#include "cohort/rollout/rewards/service_reward.hpp"
#include "cohort/rollout/rewards/text_rewards.hpp"
#include "cohort/rollout/rewards/weighted_sum.hpp"

namespace cohort {

/// The library's rewards, with the options of those that run a command or call an address. Add your
/// own to the result.
inline Registry<AnyReward> rewards(const ExecOptions& exec = {}, const HttpOptions& http = {}) {
  const auto at_address = [http](Spec& spec) {
    spec.take_rest();
    return HttpReward(spec.text(), http);
  };
  const auto in_python = [exec](Spec& spec) {
    spec.take_rest();
    const auto named = detail::python_name(spec.text());
    require(named.has_value(), "the reward '", spec.text(),
            "' names no function; write FILE.py:FUNCTION, or exec:COMMAND for a program");
    return PythonReward(named->file, named->function, exec);
  };
  return Registry<AnyReward>("reward")
      .add("math", MathReward{})
      .add("exact", ExactMatchReward{})
      .add("format", FormatReward{})
      .add("length", LengthReward{})
      .add("repetition", RepetitionReward{})
      .add("countdown", CountdownReward{})
      .add("json", [](Spec& spec) { return JsonReward(spec.fill(JsonRewardOptions{})); })
      .add(
          "judge:ADDRESS",
          [http](Spec& spec) { return JudgeReward(detail::judge_options(spec.take_rest()), http); })
      .add("regex:PATTERN", [](Spec& spec) { return RegexReward(spec.take_rest()); })
      .add("*.py:FUNCTION", in_python)
      .add("exec:COMMAND", [exec](Spec& spec) { return ExecReward(spec.take_rest(), exec); })
      .add("http://ADDRESS", at_address)
      .add("https://ADDRESS", at_address);
}

/// From `name` or `name:key=value,…`, such as "length:max=200,unit=words".
inline AnyReward reward_by_name(std::string_view name, const Registry<AnyReward>& known) {
  return known.make(name);
}

inline AnyReward reward_by_name(std::string_view name, const ExecOptions& exec = {},
                                const HttpOptions& http = {}) {
  return rewards(exec, http).make(name);
}

struct WeightedName {
  double weight = 1;
  std::string name{};  ///< as for `reward_by_name`
};

/// The sum of rewards by name. Each part is called by its kind, such as "exec", and a kind's later
/// terms "exec_2" and so on, which keeps commands and addresses out of the metrics. A Python
/// function's part has the function's name.
inline WeightedSum weighted_sum_by_name(const std::vector<WeightedName>& names,
                                        const Registry<AnyReward>& known) {
  std::vector<WeightedSum::Term> terms;
  std::vector<std::string> kinds;
  for (const auto& [weight, name] : names) {
    const bool listed = std::ranges::count(known.names(), Spec(name).name()) > 0;
    const auto python = listed ? std::nullopt : detail::python_name(name);
    const std::string& kind = kinds.emplace_back(python ? python->function : Spec(name).name());
    const auto count = std::ranges::count(kinds, kind);
    terms.push_back({weight, count == 1 ? kind : concat(kind, '_', count), known.make(name)});
  }
  return WeightedSum(std::move(terms));
}

inline WeightedSum weighted_sum_by_name(const std::vector<WeightedName>& names,
                                        const ExecOptions& exec = {},
                                        const HttpOptions& http = {}) {
  return weighted_sum_by_name(names, rewards(exec, http));
}

}  // namespace cohort
