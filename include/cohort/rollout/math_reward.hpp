// The reward for a right final answer to a maths problem.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/rollout/maths/expected_answer.hpp"
#include "cohort/rollout/maths/final_answer.hpp"
#include "cohort/rollout/maths/prose.hpp"
#include "cohort/rollout/maths/same_answer.hpp"
#include "cohort/rollout/maths/spelling.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/rewards/after_thinking.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

/// 1 if the reply's final answer equals the row's, and otherwise 0. Only what follows the last
/// </think> is read. The final answer is in an <answer> tag, a \boxed{}, a "####" line or after
/// "Answer:", or else is the last number, word or choice that the reply gives. Numbers are compared
/// as exact values, and formulas in any order and spelling. A row without an answer, or with a
/// placeholder such as n/a, has no reward. docs/rewards.md has the rules.
struct MathReward {
  /// The row's field: a JSON number, a string, a list of one, or a solution with its answer marked.
  std::string field = "answer";

  void fields(auto& visit) { visit("field", field); }

  RewardResult operator()(const Json& row, std::string_view response) const {
    const auto found = row.find(field);
    if (found == row.end()) {
      return {.failure = concat("the row has no '", field, "'")};
    }
    const std::optional<std::string> expected = detail::maths::expected_answer(*found);
    if (!expected) {
      return {.failure = concat("the row's '", field, "' must be one answer, or a solution with ",
                                "its answer in \\boxed{}, not ", excerpt(*found))};
    }
    const std::optional<std::string_view> said = detail::after_thinking(response);
    return {.value = said && is_right(*expected, detail::maths::plain_maths(*said)) ? 1.0 : 0.0};
  }

 private:
  static bool is_right(std::string_view expected, std::string_view reply) {
    namespace maths = detail::maths;
    const std::optional<maths::FinalAnswer> answer = maths::marked_answer(reply);
    if (!answer) {
      // An empty box says that there is no answer.
      return !maths::has(reply, "\\boxed{") && maths::says(expected, reply);
    }
    if (maths::same_answer(expected, answer->text) || maths::same_answer(expected, answer->uncut)) {
      return true;
    }
    if (!answer->working.empty() && !maths::is_word_or_choice(expected)) {
      return maths::says(expected, answer->working);
    }
    return answer->is_sentence && maths::says(expected, answer->text);
  }
};

}  // namespace cohort
