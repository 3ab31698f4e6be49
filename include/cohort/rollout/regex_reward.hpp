// The reward for a reply that matches a regular expression.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/text_rewards.hpp"
#include "cohort/text/pattern.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

/// 1 if the PCRE2 pattern matches anywhere in the reply, and otherwise 0. If it has a group
/// (?<answer>…), that of the first match must also equal the row's `answer`, as in
/// ExactMatchReward. A search that backtracks past PCRE2's limit has no reward.
class RegexReward {
 public:
  explicit RegexReward(const std::string& pattern)
      : pattern_(pattern, "regex: the pattern '" + pattern + "'"),
        group_(pattern_.group_named("answer")) {
    require(!pattern.empty(), "the regex reward needs a pattern, as in 'regex:^[0-9]+$'");
  }

  RewardResult operator()(const Json& row, std::string_view response) const {
    const std::string text = detail::repair_utf8(response);
    detail::Pattern::Search search(pattern_);
    const bool found = search.find(text);
    if (const auto cause = search.failure()) {
      return {.failure = "the regex reward gave up: " + *cause};
    }
    if (group_ < 0) {
      return {.value = found ? 1.0 : 0.0};
    }
    const std::optional<std::string_view> captured = search.captured(group_);
    RewardResult result = ExactMatchReward{}(row, captured.value_or(""));
    if (result.value && !captured) {
      result.value = 0;
    }
    return result;
  }

 private:
  detail::Pattern pattern_;
  int group_;
};

}  // namespace cohort
