// Parts an answer from the remark after it, and finds the second guess that a remark may hide.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/maths/choice.hpp"
#include "cohort/rollout/maths/expression_reader.hpp"
#include "cohort/rollout/maths/numeral.hpp"
#include "cohort/rollout/maths/scan.hpp"

namespace cohort::detail::maths {

/// Whether `word` announces a check of an answer, whose numbers are not the answer.
inline bool is_check(std::string_view word) {
  return is_among(word, "check checking verify verifying verification confirm confirming");
}

/// Whether the brackets that open `text` hold a remark, "(since 6*7)", and not a factor, "(x+1)".
inline bool is_aside(std::string_view text) {
  const std::string_view aside = text.substr(0, bracketed_length(text));
  const std::string_view after = skip(text.substr(aside.size()));
  const bool numbers =
      words_in(aside).empty() && !has(aside, ",") && !has(aside, "\\sqrt") && !has(aside, "\\pi");
  return !aside.empty() && !starts_with_any(after, "+*/^=(\\") &&
         (count_words(aside) > 0 || has(aside, "=") || numbers || choice_of(aside));
}

/// Whether `text`, which follows a comma or a dash, is a clause and not the next item of a list.
inline bool is_clause(std::string_view answer, std::string_view text) {
  if (is_among(leading_word(text), "and or")) {
    text = skip(text.substr(leading_word(text).size()));
  }
  const std::string_view first = leading_word(text);
  if (is_among(first, "because since as which where when so but") || text.starts_with("i.e.")) {
    return true;
  }
  text = text.substr(0, text.find_first_of(",;.\n"));
  text = text.substr(0, std::min(text.find(" or "), text.find(" and ")));
  const std::vector<std::string_view> words = words_in(text);
  const auto is_small = [](std::string_view word) {
    return word.size() > 1 && !is_capital(word[0]);
  };
  const bool opens_with_word =
      first.size() > 1 || first == "I" || (first == "a" && words.size() > 1);
  if (is_yes_or_no(answer) && words.size() > 1 && !is_yes_or_no(first)) {
    return true;
  }
  return opens_with_word && !choice_of(text) &&
         (has_digit(answer) || (words.size() > 1 && std::ranges::any_of(words, is_small)));
}

/// Whether `answer` is unfinished, as "2 +" and "\sin" are.
inline bool awaits_operand(std::string_view answer) {
  const std::string_view word = trailing_word(answer);
  const bool symbol = word == "\\pi" || word == "\\infty" || is_greek(word);
  return ends_with_any(answer, "+-*/=^,<>") || is_among(word, "or and option choice") ||
         (word.starts_with('\\') && !symbol);
}

/// Whether `rest`, which follows `answer` outside all brackets, is a remark on it.
inline bool opens_remark(std::string_view answer, std::string_view rest) {
  if (take(rest, ", ") || take(rest, "; ")) {
    return is_clause(answer, rest);
  }
  if (take(rest, " - ")) {
    return leading_word(rest).size() > 2 || is_clause("", rest);
  }
  if (take(rest, ": ") || take(rest, "(")) {
    return ends_with_any(answer, "0123456789") && leading_word(rest).size() > 3;
  }
  if (!take(rest, " ")) {
    return false;
  }
  for (const std::string_view opener : {"-- ", "// ", "# ", "to the nearest "}) {
    if (rest.starts_with(opener)) {
      return true;
    }
  }
  if (starts_with_any(rest, "([")) {
    return !awaits_operand(answer) && is_aside(rest);
  }
  const std::string_view word = leading_word(rest);
  const bool ratio = ends_with_any(answer, "0123456789") && has_digit(rest.substr(word.size(), 2));
  return is_among(word, "because since as which where when so but though although is was isn't") ||
         (is_among(word, "in on for from by with after given") && !ratio) || rest.starts_with("I ");
}

/// The answer that opens `text`, up to its remark or the end of its sentence.
inline std::string_view before_remark(std::string_view text) {
  const std::string_view near = text.substr(0, kLongest);
  int depth = 0;
  for (std::size_t at = 0; at < near.size(); ++at) {
    const bool ends =
        depth == 0 && at > 0 &&
        (ends_sentence(text, at) || opens_remark(text.substr(0, at), near.substr(at)));
    if (ends || (text[at] == '\n' && !has(text.substr(0, at), "\\matrix"))) {
      return text.substr(0, at);
    }
    depth = depth_after(text[at], depth);
  }
  return text.size() > kLongest ? first_line(text) : text;
}

/// The last part of `text` that could stand in the place of `answer`, or nothing.
inline std::string_view last_like(std::string_view answer, std::string_view text) {
  const bool choice = choice_of(answer).has_value();
  if (!choice && has_digit(answer)) {
    return last_numeral(text);
  }
  std::string_view last;
  for (const std::string_view word : words_in(text)) {
    const bool name = is_capital(word[0]) && word != "I" && !word.starts_with("I'");
    const bool like = is_yes_or_no(answer) ? is_yes_or_no(word) || word == "not"
                                           : name && (word.size() == 1) == choice;
    last = like ? word : last;
  }
  return last;
}

/// What follows the "or" that opens `remark`, unless it only rounds the answer or gives advice.
inline std::string_view alternative_in(std::string_view remark) {
  remark = skip(remark.substr(0, kLongest), " \n.,;:!?(-");
  if (!is_among(leading_word(remark), "or")) {
    return {};
  }
  const std::string_view other = skip_back(first_sentence(skip(remark.substr(2), " ,")), " )");
  const bool rounded = other.starts_with("\\approx") ||
                       is_among(leading_word(other), "about approximately roughly equivalently");
  const bool advice = other.starts_with("you ") && is_words(other) && other == lower_ascii(other);
  return rounded || advice ? std::string_view() : other;
}

/// The guess that `remark` sets beside `answer`, or the words that take `answer` back, or nothing.
inline std::string_view rival_in(std::string_view answer, std::string_view remark) {
  if (const std::string_view other = alternative_in(remark); !other.empty()) {
    return other;
  }
  const std::string_view rest = skip(remark.substr(0, kLongest), " \n.,;:!?(-");
  const std::string_view line = first_line(rest);
  for (const std::string_view denial :
       {"is not", "isn't", "was not", "is wrong", "is incorrect", "is false", "is too"}) {
    if (line.starts_with(denial)) {
      return line;
    }
  }
  const std::string_view sentence = skip_back(first_sentence(line), " )");
  const bool one_word = !has_digit(answer) && sentence.size() > 1 && !is_yes_or_no(sentence);
  if (!sentence.empty() && last_like(answer, sentence) == sentence &&
      (!one_word || is_words(answer))) {
    return sentence;
  }
  // A later line is a doubt only if it opens as one. "Or" is common in any later sentence.
  const std::string_view gap = remark.substr(0, offset_of(rest, remark));
  const bool same_sentence = first_sentence(remark).size() > gap.size();
  for (const std::string_view word : words_in(has(gap, "\n") ? leading_word(line) : line)) {
    const std::size_t at = offset_of(word, line);
    if (is_check(leading_word(skip(line.substr(at + word.size())))) &&
        is_among(word, "could might")) {
      continue;
    }
    if (is_among(word, "maybe perhaps possibly alternatively could might actually wait") ||
        (word == "or" && same_sentence && at < sentence.size())) {
      return last_like(answer, line.substr(at + word.size()));
    }
  }
  return {};
}

/// The answer that opens `text`. If its remark hedges, it is both guesses, as "3 or 4".
inline std::string stated_answer(std::string_view text) {
  const std::string_view head = before_remark(text);
  const std::string_view answer = trim_formatting(head);
  const std::string_view rival = rival_in(answer, text.substr(head.size()));
  return rival.empty() || rival == answer ? std::string(answer) : concat(answer, " or ", rival);
}

}  // namespace cohort::detail::maths
