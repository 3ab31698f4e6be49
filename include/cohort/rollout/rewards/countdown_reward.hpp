// The reward of the Countdown game: reach a target from given numbers.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/maths/arithmetic.hpp"
#include "cohort/rollout/maths/marks.hpp"
#include "cohort/rollout/maths/spelling.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/rewards/after_thinking.hpp"
#include "cohort/text/full_width.hpp"

namespace cohort {

/// 1 if the reply's expression uses each of the row's `nums` (or `numbers`) once, with + - * / and
/// brackets, and comes to its `target` exactly. The two may also lie in an object, `answer`. The
/// expression follows the thinking. It is in the last <answer></answer>, else the last \boxed{},
/// else after the last "Answer:", else on the last line, and may end in "= target".
struct CountdownReward {
  /// For an expression that can be worked out, but is wrong.
  double partial = 0;

  void fields(auto& visit) { visit("partial", partial); }

  void check() const { detail::check_finite("countdown: partial", partial); }

  RewardResult operator()(const Json& row, std::string_view response) const {
    const bool nested = !row.contains("target") && row.contains("answer");
    const Json& puzzle = nested ? row.at("answer") : row;
    const auto numbers = numbers_in(puzzle, puzzle.contains("nums") ? "nums" : "numbers");
    const auto target = numbers_in(puzzle, "target");
    const auto negative = [](const detail::Decimal& number) { return number.negative; };
    if (numbers.empty() || std::ranges::any_of(numbers, negative) || target.size() != 1) {
      return {.failure =
                  "the row needs 'nums', a list of numbers from 0 up, and a number 'target'"};
    }
    const std::string reply =
        detail::maths::plain_maths(detail::after_thinking(response).value_or(""));
    const std::string text(expression_of(reply));
    const std::size_t equals = std::min(text.find('='), text.size());
    try {
      const detail::Rational goal = detail::Rational::of(target[0]);
      const detail::Arithmetic given(std::string_view(text).substr(0, equals));
      const bool claims_goal =
          equals == text.size() || detail::Arithmetic(text.substr(equals + 1)).value() == goal;
      const bool right = claims_goal && given.value() == goal &&
                         std::ranges::is_permutation(given.operands(), numbers);
      return {.value = right ? 1 : partial};
    } catch (const InputError&) {
      return {.value = 0.0};
    }
  }

 private:
  /// Reads 3, [3, 4], ["3", "4"] and "3, 4" alike. It is empty if there is anything else.
  static std::vector<detail::Decimal> numbers_in(const Json& puzzle, const char* key) {
    std::string text;
    if (puzzle.contains(key)) {
      text = detail::narrowed(puzzle.at(key).dump(-1, ' ', false, Json::error_handler_t::replace));
    }
    constexpr std::string_view kBetween = "[]\", ";
    std::vector<detail::Decimal> numbers;
    for (std::size_t at = 0; (at = text.find_first_not_of(kBetween, at)) != text.npos;) {
      std::string_view item =
          std::string_view(text).substr(at, text.find_first_of(kBetween, at) - at);
      at += item.size();
      const std::optional<detail::Decimal> number = detail::take_decimal(item);
      if (!number || !item.empty()) {
        return {};
      }
      numbers.push_back(*number);
    }
    return numbers;
  }

  static std::string_view expression_of(std::string_view text) {
    namespace maths = detail::maths;
    const std::optional<maths::Mark> tag = maths::last_tag(text);
    if (!tag && maths::has(text, "<answer>")) {
      return "";
    }
    text = tag ? tag->content : text;
    if (const std::optional<maths::Mark> box = maths::last_box(text)) {
      return box->content;
    }
    const std::optional<maths::Mark> label = maths::last_label(text);
    if (label && maths::starts_with_any(label->content, "0123456789(-")) {
      return maths::trim_formatting(maths::before_remark(label->content));
    }
    text = maths::trim_formatting(text);
    return tag ? text : maths::trim_formatting(text.substr(text.rfind('\n') + 1));
  }
};

}  // namespace cohort
