// Small steps through the text of an answer: its words, its brackets and its sentences.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/ascii.hpp"
#include "cohort/rollout/maths/exact_number.hpp"

namespace cohort::detail::maths {

/// A longer or deeper answer is only compared as text. The two limits bound the cost.
inline constexpr std::size_t kLongest = 1000;
inline constexpr int kDeepest = 8;

inline bool is_capital(char letter) {
  return letter >= 'A' && letter <= 'Z';
}

inline bool is_letter(char letter) {
  return is_capital(letter) || (letter >= 'a' && letter <= 'z');
}

/// Every byte outside ASCII counts, so that words of any script do.
inline bool in_word(char letter) {
  return is_letter(letter) || (letter & 0x80) != 0;
}

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

inline bool has_digit(std::string_view text) {
  return std::ranges::any_of(text, is_digit);
}

inline bool starts_with_any(std::string_view text, std::string_view letters) {
  return !text.empty() && has(letters, text.substr(0, 1));
}

inline bool ends_with_any(std::string_view text, std::string_view letters) {
  return !text.empty() && has(letters, text.substr(text.size() - 1));
}

/// Whether `word`, in any case, is one of the words in `list`, which spaces part.
inline bool is_among(std::string_view word, std::string_view list) {
  const std::string small = lower_ascii(word);
  for (std::size_t at = 0; !word.empty() && (at = list.find(small, at)) != list.npos; ++at) {
    const std::size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) {
      return !has(word, " ");
    }
  }
  return false;
}

inline std::string_view skip(std::string_view text, std::string_view letters = " ") {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

inline std::string_view skip_back(std::string_view text, std::string_view letters = " ") {
  return text.substr(0, text.find_last_not_of(letters) + 1);
}

/// Removes white space, Markdown's emphasis, quotes, and a closing stop, comma or per cent sign.
inline std::string_view trim_formatting(std::string_view text) {
  return skip_back(skip(text, " \t\r\n*_`\""), " \t\r\n*_`\".,%");
}

inline std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find('\n'));
}

/// The word that opens `text`, with any apostrophe inside it.
inline std::string_view leading_word(std::string_view text) {
  std::size_t end = 0;
  while (end < text.size() && (in_word(text[end]) || (end > 0 && text[end] == '\''))) {
    ++end;
  }
  return text.substr(0, end);
}

/// The word that closes `text`. A command comes with its backslash.
inline std::string_view trailing_word(std::string_view text) {
  std::size_t begin = text.size();
  while (begin > 0 && (is_letter(text[begin - 1]) || text[begin - 1] == '\'')) {
    --begin;
  }
  const bool command = begin > 0 && begin < text.size() && text[begin - 1] == '\\';
  return text.substr(command ? begin - 1 : begin);
}

/// The command that opens `text`, such as \frac or \{, or nothing.
inline std::string_view leading_command(std::string_view text) {
  if (!text.starts_with('\\')) {
    return {};
  }
  const auto end = std::find_if_not(text.begin() + 1, text.end(), is_letter);
  return text.substr(0, std::max<std::size_t>(end - text.begin(), 2));
}

/// The words and lone letters of `text`, without its commands.
inline std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const std::string_view word = leading_word(text);
    if (!word.empty()) {
      words.push_back(word);
    }
    text.remove_prefix(std::max({word.size(), leading_command(text).size(), std::size_t{1}}));
  }
  return words;
}

/// How many words have two letters or more, and so are no variables.
inline std::size_t count_words(std::string_view text) {
  return std::ranges::count_if(words_in(text), [](auto word) { return word.size() > 1; });
}

/// Where `part`, a view into `text`, begins.
inline std::size_t offset_of(std::string_view part, std::string_view text) {
  return part.data() - text.data();
}

/// The depth of brackets after `letter`. All kinds count alike, since [0, 1) mixes them.
inline int depth_after(char letter, int depth) {
  const bool opens = letter == '(' || letter == '[' || letter == '{';
  const bool closes = letter == ')' || letter == ']' || letter == '}';
  return opens ? depth + 1 : closes && depth > 0 ? depth - 1 : depth;
}

/// The length of the group in brackets that opens `text`, or 0 if there is none or it never closes.
inline std::size_t bracketed_length(std::string_view text) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    depth = depth_after(text[at], depth);
    if (depth == 0) {
      return at == 0 ? 0 : at + 1;
    }
  }
  return 0;
}

/// The same for braces alone, as TeX counts them.
inline std::size_t braced_length(std::string_view text) {
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size() && text[0] == '{'; ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '{') {
      ++depth;
    } else if (text[at] == '}' && --depth == 0) {
      return at + 1;
    }
  }
  return 0;
}

/// The parts of a text, and the separators between them.
struct Parts {
  std::vector<std::string_view> items;
  std::vector<std::string_view> separators;
};

/// Splits at the separators that lie outside brackets. \in does not split \infty.
inline Parts split_outside(std::string_view text,
                           std::initializer_list<std::string_view> separators) {
  Parts parts;
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const auto found = std::ranges::find_if(separators, [&](std::string_view separator) {
      return separator[0] == '\\' ? leading_command(rest) == separator
                                  : rest.starts_with(separator);
    });
    if (depth == 0 && found != separators.end()) {
      parts.items.push_back(skip_back(skip(text.substr(begin, at - begin))));
      parts.separators.push_back(*found);
      at += found->size();
      begin = at;
    } else {
      depth = depth_after(text[at++], depth);
    }
  }
  parts.items.push_back(skip_back(skip(text.substr(begin))));
  return parts;
}

/// Whether a sentence ends at `at`. None ends in 2.5, St. Louis or 5! + 1.
inline bool ends_sentence(std::string_view text, std::size_t at) {
  const std::string_view rest = text.substr(at + 1);
  if (!starts_with_any(text.substr(at), ".!?")) {
    return text[at] == '\n';
  }
  if (!rest.empty() && !starts_with_any(rest, " \n")) {
    return false;
  }
  return text[at] == '.' ? !is_among(trailing_word(text.substr(0, at)), "approx dr mr mrs sq st")
                         : !starts_with_any(skip(rest), "+-*/=\\");
}

/// The sentence that opens `text`, without its stop.
inline std::string_view first_sentence(std::string_view text) {
  std::size_t end = 0;
  while (end < text.size() && !ends_sentence(text, end)) {
    ++end;
  }
  return text.substr(0, end);
}

}  // namespace cohort::detail::maths
