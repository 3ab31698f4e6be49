// The reward for a reply that matches a regular expression.
#pragma once

#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/rewards/after_thinking.hpp"
#include "cohort/rollout/rewards/text_rewards.hpp"
#include "cohort/text/full_width.hpp"
#include "cohort/text/pattern.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

/// 1 if the PCRE2 pattern matches anywhere in the reply, and otherwise 0. If it has a group
/// (?<answer>…), that of the first match must also equal the row's `answer`, as in
/// ExactMatchReward, and the search leaves out the reply's thinking unless the pattern names one of
/// its tags. A search that backtracks past PCRE2's limit has no reward.
class RegexReward {
 public:
  explicit RegexReward(const std::string& pattern)
      : pattern_(pattern, "regex: the pattern '" + pattern + "'"),
        group_(pattern_.group_named("answer")),
        skips_thinking_(group_ >= 0 && pattern.find("think>") == pattern.npos),
        narrows_digits_(group_ >= 0 && detail::narrowed(pattern, '0', '9') == pattern) {
    require(!pattern.empty(), "the regex reward needs a pattern, as in 'regex:^[0-9]+$'");
  }

  RewardResult operator()(const Json& row, std::string_view response) const {
    if (skips_thinking_) {
      response = detail::after_thinking(response).value_or("");
    }
    std::string text = detail::repair_utf8(response);
    if (narrows_digits_) {
      text = detail::narrowed(text, '0', '9');
    }
    detail::Pattern::Search search(pattern_);
    const bool found = search.find(text);
    if (const auto cause = search.failure()) {
      return {.failure = "the regex reward gave up: " + *cause};
    }
    if (group_ < 0) {
      return {.value = found ? 1.0 : 0.0};
    }
    return ExactMatchReward{}(row, search.captured(group_).value_or(""));
  }

 private:
  detail::Pattern pattern_;
  int group_;
  bool skips_thinking_;
  bool narrows_digits_;  // so that [0-9] finds a full-width answer
};

}  // namespace cohort
