// Finds the final answer in a reply, and removes its formatting. The cost is linear in the text.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/rollout/exact_number.hpp"

namespace cohort::detail {

inline bool is_letter(char letter) {
  return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
}

/// Gives one spelling to what has several, and drops currency signs and LaTeX's spacing.
inline std::string plain_maths(std::string_view text) {
  static constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
      {"\\dfrac", "\\frac"},
      {"\\tfrac", "\\frac"},
      {"\\textbf", "\\text"},
      {"\\mathbf", "\\text"},
      {"\\mathrm", "\\text"},
      {"\\left(", "("},
      {"\\right)", ")"},
      {"\\left[", "["},
      {"\\right]", "]"},
      {"\\cdots", "..."},
      {"\\cdot", "\\times"},
      {"\u00D7", "\\times"},
      {"\u03C0", "\\pi"},
      {"\u221A", "\\sqrt"},
      {"\u00BD", "\\frac12"},
      {"\u2153", "\\frac13"},
      {"\u2154", "\\frac23"},
      {"\u00BC", "\\frac14"},
      {"\u00BE", "\\frac34"},
      {"^{\\circ}", ""},
      {"^\\circ", ""},
      {"\u00B0", ""},
      {"\u2212", "-"},
      {"\u00A0", " "},
      {"{,}", ","},
      {"\\!", ""},
      {"\\,", ""},
      {"\\ ", " "},
      {"\\(", ""},
      {"\\)", ""},
      {"\\%", "%"},
      {"\\$", ""},
      {"$", ""},
      {"\u20AC", ""},
      {"\u00A3", ""},
      {"\u00A5", ""}};
  std::string plain;
  while (!text.empty()) {
    const bool ordinary = is_letter(text[0]) || is_digit(text[0]) || text[0] == ' ';
    const auto* spelling =
        std::find_if(ordinary ? std::end(kSpellings) : kSpellings, std::end(kSpellings),
                     [&](auto& pair) { return text.starts_with(pair.first); });
    const bool found = spelling != std::end(kSpellings);
    plain += found ? spelling->second : text.substr(0, 1);
    text.remove_prefix(found ? spelling->first.size() : 1);
  }
  return plain;
}

/// The length of the group in braces that opens `text`, or 0 if there is none or it never closes.
inline std::size_t braced_length(std::string_view text) {
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size() && text[0] == '{'; ++at) {
    depth += text[at] == '{' ? 1 : 0;
    if (text[at] == '}' && --depth == 0) {
      return at + 1;
    }
  }
  return 0;
}

/// The length of the numeral that opens `text`, or 0. A numeral takes in all that is joined to it,
/// so that no part of 12:00, 1.2.3, 2^10 or 2 1/2 can pass for a number.
inline std::size_t numeral_length(std::string_view text) {
  std::string_view rest = text;
  const auto take_joined = [&](std::string_view joint) {
    std::string_view after = rest;
    const bool joined = take(after, joint) && !take_digits(after).empty();
    rest = joined ? after : rest;
    return joined;
  };
  const auto take_mixed = [&] {
    const std::string_view before = rest;
    const bool mixed = take_joined(" ") && take_joined("/");
    rest = mixed ? rest : before;
    return mixed;
  };
  const auto take_command = [&](std::string_view name, int arguments) {
    if (!take(rest, name)) {
      return false;
    }
    for (int i = 0; i < arguments && !rest.empty(); ++i) {
      const std::size_t length = rest[0] == '{' ? braced_length(rest) : is_digit(rest[0]);
      rest.remove_prefix(rest[0] == '{' && length == 0 ? rest.size() : length);
    }
    return true;
  };
  const auto take_latex = [&] {
    return take_command("\\frac", 2) || take_command("\\sqrt", 1) || take_command("\\pi", 0);
  };
  const auto take_joined_latex = [&] {
    const std::string_view before = rest;
    const bool joined = take(rest, "/") || take(rest, " ");
    const bool found = take_latex();
    rest = joined && !found ? before : rest;
    return found;
  };
  const auto take_scale = [&] {
    const std::string_view before = rest;
    take(rest, " ");
    const bool times = take(rest, "\\times");
    take(rest, " ");
    const bool scale = times && take(rest, "10") && rest.starts_with('^');
    rest = scale ? rest : before;
    return scale;
  };
  if (!take_joined("") && !take_joined(".") && !take_latex()) {
    return 0;
  }
  static constexpr std::string_view kJoints[] = {".",  ",", "/",  ":",  "e", "e-",
                                                 "e+", "E", "E-", "E+", "^-"};
  while (std::any_of(std::begin(kJoints), std::end(kJoints), take_joined) || take_joined("") ||
         take_mixed() || take_joined_latex() || take_scale() || take_command("^", 1)) {
  }
  return text.size() - rest.size();
}

/// The last numeral of `text`, with its sign. A minus after an operand, as in 7-3, is no sign, and
/// the power in cm^2 is no numeral.
inline std::string_view last_numeral(std::string_view text) {
  const auto ends_operand = [&](std::size_t at) {
    const std::string_view closers = ")]}%-";
    return is_digit(text[at]) || is_letter(text[at]) || closers.find(text[at]) != closers.npos;
  };
  std::string_view last;
  for (std::size_t at = 0; at < text.size();) {
    // The point in "is...5" or "done.5" is punctuation.
    const bool stop = text[at] == '.' && at > 0 && (text[at - 1] == '.' || is_letter(text[at - 1]));
    const std::size_t length = stop ? 0 : numeral_length(text.substr(at));
    const std::string_view before = text.substr(0, at);
    if (length > 0 && !before.ends_with('^') && !before.ends_with("^{")) {
      const bool sign = at > 0 && text[at - 1] == '-' && (at == 1 || !ends_operand(at - 2));
      last = sign ? text.substr(at - 1, length + 1) : text.substr(at, length);
    }
    at += std::max<std::size_t>(length, 1);
  }
  return last;
}

/// Removes white space, Markdown's emphasis, and a closing full stop or per cent sign.
inline std::string_view trim_formatting(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n*_`"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n*_`.%") + 1);
}

/// Whether `text`, which follows a number, is a unit: " apples" or "\text{ cm}", but not "x".
inline bool is_unit(std::string_view text) {
  std::string_view words = trim_formatting(text);
  words.remove_suffix(words.ends_with("^2") || words.ends_with("^3") ? 2 : 0);
  if (words.starts_with("\\text{")) {
    return braced_length(words.substr(5)) == words.size() - 5 &&
           std::none_of(words.begin(), words.end(), is_digit);
  }
  const auto in_word = [](char letter) { return is_letter(letter) || letter == ' '; };
  return words.size() > 1 && !is_letter(text[0]) &&
         std::all_of(words.begin(), words.end(), in_word);
}

/// An answer without its formatting, a \text{} around it, a leading "x =" or a number's unit.
inline std::string bare_answer(std::string_view text) {
  text = trim_formatting(text);
  if (text.starts_with("\\text{") && braced_length(text.substr(5)) == text.size() - 5) {
    text = trim_formatting(text.substr(6, text.size() - 7));
  }
  const std::size_t equals = text.find('=');
  if (equals != text.npos && is_letter(text[0]) &&
      trim_formatting(text.substr(0, equals)).size() == 1) {
    text = trim_formatting(text.substr(equals + 1));
  }
  const std::size_t sign = text.starts_with('-') ? 1 : 0;
  const std::size_t numeral = numeral_length(text.substr(sign));
  if (numeral > 0 && is_unit(text.substr(sign + numeral))) {
    text = text.substr(0, sign + numeral);
  }
  // Only a space between two digits means something.
  std::string bare;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != ' ' || (!bare.empty() && is_digit(bare.back()) && is_digit(text[at + 1]))) {
      bare += text[at];
    }
  }
  return bare;
}

/// What the last \boxed{} holds, which is empty if it never closes.
inline std::optional<std::string_view> last_box(std::string_view text) {
  const std::size_t box = text.rfind("\\boxed");
  std::string_view rest = box == text.npos ? "" : text.substr(box + 6);
  take(rest, " ");
  if (!rest.starts_with('{')) {
    return std::nullopt;
  }
  const std::size_t length = braced_length(rest);
  return length == 0 ? "" : rest.substr(1, length - 2);
}

/// The answer in the last \boxed{}, or else on the last "####" line that holds a numeral alone and
/// so is no Markdown heading.
inline std::optional<std::string> marked_answer(std::string_view text) {
  if (const auto boxed = last_box(text)) {
    return bare_answer(*boxed);
  }
  for (std::size_t mark = 0; (mark = text.rfind("####")) != text.npos;) {
    const std::string_view rest = text.substr(mark + 4);
    std::string answer = bare_answer(rest.substr(0, rest.find('\n')));
    if (!answer.empty() && last_numeral(answer) == answer) {
      return answer;
    }
    text = text.substr(0, mark);
  }
  return std::nullopt;
}

}  // namespace cohort::detail
