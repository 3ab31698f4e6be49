// The reward for a right final answer to a maths problem.
#pragma once

#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/rollout/final_answer.hpp"
#include "cohort/rollout/maths_value.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

/// 1 if the reply's final answer equals the row's, and otherwise 0. The final answer is the last
/// \boxed{x}, else the last "#### x", else the last number. Decimals, fractions, mixed numbers,
/// multiples of square roots and of π, and tuples of these are compared as exact values, and
/// anything else as text. A row without an answer has no reward.
struct MathReward {
  /// The row's field: a JSON number, a string, or a worked solution with its answer marked.
  std::string field = "answer";

  RewardResult operator()(const Json& row, std::string_view response) const {
    const auto found = row.find(field);
    if (found == row.end()) {
      return {.failure = concat("the row has no '", field, "'")};
    }
    const std::string expected = expected_answer(*found);
    if (expected.empty()) {
      return {.failure = concat("the row's '", field, "' must be a number or a string ",
                                "with an answer, not ", excerpt(*found))};
    }
    const std::string reply = detail::plain_maths(response);
    const auto marked = detail::marked_answer(reply);
    const std::string given = marked ? *marked : detail::bare_answer(detail::last_numeral(reply));
    return {.value = detail::same_answer(expected, given) ? 1.0 : 0.0};
  }

 private:
  static std::string expected_answer(const Json& answer) {
    if (!answer.is_string()) {
      return answer.is_number() ? answer.dump() : "";
    }
    const std::string text = detail::plain_maths(answer.get_ref<const std::string&>());
    return detail::marked_answer(text).value_or(detail::bare_answer(text));
  }
};

}  // namespace cohort
