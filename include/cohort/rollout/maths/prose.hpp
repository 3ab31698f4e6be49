// Grades running text that marks no answer, by what its sentences claim.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "cohort/rollout/maths/choice.hpp"
#include "cohort/rollout/maths/last_number.hpp"
#include "cohort/rollout/maths/remark.hpp"
#include "cohort/rollout/maths/same_answer.hpp"

namespace cohort::detail::maths {

/// The last sentences of `text` that are short enough to read. Their number bounds the cost.
inline std::vector<std::string_view> sentences_of(std::string_view text) {
  std::vector<std::string_view> sentences;
  while (!(text = skip(text, " \n*_`\"#>")).empty()) {
    const std::string_view sentence = first_sentence(text);
    if (!sentence.empty() && sentence.size() <= kLongest) {
      sentences.push_back(sentence);
    }
    text.remove_prefix(std::min(sentence.size() + 1, text.size()));
  }
  constexpr std::size_t kMostSentences = 1000;
  sentences.erase(sentences.begin(), sentences.end() - std::min(sentences.size(), kMostSentences));
  return sentences;
}

/// What follows the last "is", "choose", colon or the like of a sentence, or else all of it.
inline std::string_view predicate_of(std::string_view sentence) {
  constexpr std::string_view kVerbs =
      "is are was be it's that's equals get gives choose pick select say so therefore thus hence";
  std::size_t begin = 0;
  for (const std::string_view word : words_in(sentence)) {
    const std::size_t at = offset_of(word, sentence);
    const std::string_view previous = trailing_word(skip_back(sentence.substr(0, at)));
    const bool denied = is_among(previous, "not cannot never") || previous.ends_with("n't");
    const bool labels = word.size() > 1 && sentence.substr(at + word.size()).starts_with(": ");
    if (labels || (is_among(word, kVerbs) && !denied)) {
      begin = at + word.size();
    }
  }
  return skip(sentence.substr(begin), " ,:*_`\"");
}

/// Whether a reply that says `other` besides the `expected` word or letter is hedging.
inline bool is_rival(std::string_view expected, std::string_view other) {
  constexpr std::string_view kFillers =
      "it this that there here he she sure well okay ok so however therefore thus hence yes no "
      "certainly thanks correct right wrong incorrect";
  if (choice_of(expected)) {
    return choice_of(other).has_value() && other != "I";
  }
  if (is_yes_or_no(expected)) {
    return is_among(other, is_among(expected, "yes no") ? "yes no" : "true false");
  }
  const auto is_name = [](std::string_view text) {
    return std::ranges::all_of(words_in(text), [](auto word) { return is_capital(word[0]); });
  };
  const bool alike =
      is_name(expected) ? is_name(other) : count_words(other) <= count_words(expected);
  return is_words(other) && !is_among(other, kFillers) && alike;
}

/// Whether some sentence opens or closes with the `expected` word or letter, and none with a rival.
inline bool claims_word(std::string_view expected, std::string_view text) {
  bool claimed = false;
  for (const std::string_view sentence : sentences_of(text)) {
    const bool question = text.substr(offset_of(sentence, text) + sentence.size()).starts_with('?');
    for (const std::string_view part : {sentence, predicate_of(sentence)}) {
      const std::string_view head = before_remark(part);
      const std::string_view claim = trim_formatting(head);
      const std::string_view remark = text.substr(offset_of(part, text) + head.size());
      const std::string_view rival = rival_in(claim, remark);
      const bool denied = rival.starts_with("is") || rival.starts_with("was");
      if (same_answer(expected, claim)) {
        if (!rival.empty() && !same_answer(expected, rival)) {
          return false;
        }
        claimed = claimed || !question;
      } else if (!denied && is_rival(expected, claim)) {
        return false;
      }
    }
  }
  return claimed;
}

inline bool is_word_or_choice(std::string_view answer) {
  return is_words(answer) || choice_of(answer);
}

/// Whether `text` gives the `expected` answer: a number as its last number, a word or a letter as
/// its one claim, and a formula as the end of its last sentence that has one.
inline bool says(std::string_view expected, std::string_view text) {
  if (is_word_or_choice(expected) && claims_word(expected, text)) {
    return true;
  }
  if (same_answer(expected, last_number(text))) {
    return true;
  }
  if (is_word_or_choice(expected) || is_number(quantity_of(expected).value)) {
    return false;
  }
  const std::vector<std::string_view> sentences = sentences_of(text);
  const auto last = std::find_if_not(sentences.rbegin(), sentences.rend(), is_words);
  return last != sentences.rend() &&
         same_answer(expected, stated_answer(text.substr(offset_of(predicate_of(*last), text))));
}

}  // namespace cohort::detail::maths
