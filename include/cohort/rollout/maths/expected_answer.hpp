// The answer that a row of data expects, out of the forms that data sets give it in.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/rollout/maths/final_answer.hpp"
#include "cohort/rollout/maths/spelling.hpp"
#include "cohort/rollout/rewards/after_thinking.hpp"
#include "cohort/rollout/rewards/placeholder.hpp"
#include "cohort/text/json.hpp"

namespace cohort::detail::maths {

/// The text of a number or a string, or of the one item of a list, which may itself be written out
/// as JSON or Python write it. A longer list has none: it may mean any of its items, or all.
inline std::optional<std::string> answer_text(const Json& field) {
  const Json& answer = field.is_array() && field.size() == 1 ? field[0] : field;
  if (!answer.is_string()) {
    return answer.is_number() ? std::optional(answer.dump()) : std::nullopt;
  }
  const std::string_view text = trim(answer.get_ref<const std::string&>(), is_space);
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  const std::string_view list = bracketed ? skip_back(skip(text.substr(1, text.size() - 2))) : text;
  if (!bracketed || !(list.empty() || starts_with_any(list, "\"'"))) {
    return std::string(text);
  }
  if (list.size() < 2 || list.find(list[0], 1) != list.size() - 1) {
    return std::nullopt;
  }
  const std::string_view item = list.substr(1, list.size() - 2);
  const Json parsed = Json::parse(concat('"', item, '"'), nullptr, false);
  // With one backslash, \frac would be read as a form feed and "rac".
  const bool escaped = parsed.is_string() && (has(item, "\\\\") || has(item, "\\u"));
  return escaped ? parsed.get<std::string>() : std::string(item);
}

/// Whether `text` is a solution in sentences, which no final answer could equal.
inline bool is_solution(std::string_view text) {
  const auto is_prose_word = [](std::string_view word) {
    return word.size() > 1 && !is_among(word, "and or");
  };
  const auto words = std::ranges::count_if(words_in(text), is_prose_word);
  const bool stopped = skip_back(text, " \n").ends_with('.') || has(text, "\n");
  if (choice_of(trim_formatting(text))) {
    return false;
  }
  if (has_digit(text)) {
    return words > 6 || (is_sentence(text) && words >= (stopped ? 2 : 3));
  }
  return words > (stopped ? 3 : 8);
}

/// The answer in a row's field, as `plain_maths` spells it, or nothing if it holds none.
inline std::optional<std::string> expected_answer(const Json& field) {
  const std::optional<std::string> written = answer_text(field);
  const std::optional<std::string_view> said = written ? after_thinking(*written) : std::nullopt;
  if (!said || is_placeholder(*said)) {
    return std::nullopt;
  }
  const std::string text = plain_maths(*said);
  const std::optional<FinalAnswer> marked = marked_answer(text);
  const std::string answer(trim_formatting(marked ? marked->text : text));
  const auto means_something = [](char letter) { return in_word(letter) || is_digit(letter); };
  const bool blank = std::ranges::none_of(answer, means_something) && answer != "\\{\\}" &&
                     answer != "<" && answer != ">" && answer != "=";
  const bool boxed = last_box(text).has_value();
  if (blank || has(answer, "\\boxed")) {
    return std::nullopt;
  }
  // A box is meant, whatever it holds.
  const bool unusable = marked ? is_placeholder(answer) || is_solution(answer) ||
                                     (marked->is_sentence && has_digit(marked->working))
                               : is_solution(text) || has(text, "####") || has(text, "<answer>");
  return unusable && !boxed ? std::nullopt : std::optional(answer);
}

}  // namespace cohort::detail::maths
