// Answers that are no formulas: the letter of a choice, and words.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/rollout/maths/scan.hpp"

namespace cohort::detail::maths {

struct Choice {
  std::string letter;        ///< In small letters.
  std::string_view value{};  ///< What follows the letter, if anything does.
};

/// Reads "C", "(C)", "option C", "(C) 14", "C: fourteen" and the like, without judging the value.
inline std::optional<Choice> leading_choice(std::string_view text) {
  if (is_among(leading_word(text), "option choice letter")) {
    text = skip(text.substr(leading_word(text).size()), " :");
  }
  const bool opened = take(text, "(") || take(text, "[");
  text = skip(text);
  if (!starts_with_any(text, "ABCDEFGHIJabcde")) {
    return std::nullopt;
  }
  const std::string letter = lower_ascii(text.substr(0, 1));
  const bool capital = is_capital(text[0]);
  text = skip(text.substr(1));
  const bool closed = take(text, ")") || take(text, "]");
  const bool stopped = capital && (take(text, ":") || take(text, ". "));
  const bool parted = stopped || (closed && (capital || text.starts_with(' ')));
  if ((opened && !closed) || !(text.empty() || parted)) {
    return std::nullopt;
  }
  return Choice{letter, trim_formatting(text)};
}

/// The one choice that `text` makes. "(A) or (B)" and "(A) + 1" make none.
inline std::optional<Choice> choice_of(std::string_view text) {
  const std::optional<Choice> choice =
      text.size() <= kLongest ? leading_choice(text) : std::nullopt;
  if (!choice || starts_with_any(choice->value, "+*/=^,&") ||
      is_among(leading_word(choice->value), "or and maybe perhaps")) {
    return std::nullopt;
  }
  const std::string_view value = choice->value;
  const auto is_another = [&](std::string_view word) {
    const std::size_t at = offset_of(word, value);
    const std::string_view before = skip_back(value.substr(0, at));
    const bool listed =
        before.empty() || ends_with_any(before, ",;") || is_among(trailing_word(before), "or and");
    const bool labelled = value.substr(at + 1).starts_with(')') && is_capital(word[0]);
    return word.size() == 1 && has("ABCDEFGHIJ", word) &&
           (labelled || (listed && leading_choice(value.substr(at))));
  };
  return std::ranges::any_of(words_in(value), is_another) ? std::nullopt : choice;
}

inline bool is_yes_or_no(std::string_view text) {
  return is_among(text, "yes no true false");
}

/// Whether `text` is a word or several, and not a product such as "xy" or "a b".
inline bool is_words(std::string_view text) {
  const auto fits = [](char letter) { return in_word(letter) || has(" '-.", {&letter, 1}); };
  const auto is_long = [](std::string_view word) { return word.size() > 2; };
  return is_yes_or_no(text) ||
         (std::ranges::all_of(text, fits) && std::ranges::any_of(words_in(text), is_long));
}

/// Whether two texts are the same words, apart from case and an article before them.
inline bool same_words(std::string_view left, std::string_view right) {
  const auto plain = [](std::string_view text) {
    const std::string_view first = leading_word(text);
    const bool article = is_among(first, "a an the") && is_words(text.substr(first.size())) &&
                         text.substr(first.size()).starts_with(' ');
    return lower_ascii(article ? skip(text.substr(first.size())) : text);
  };
  return plain(left) == plain(right);
}

}  // namespace cohort::detail::maths
