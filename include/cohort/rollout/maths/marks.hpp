// The ways in which a text marks its answer. Each search takes time linear in the text.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/rollout/maths/numeral.hpp"
#include "cohort/rollout/maths/remark.hpp"
#include "cohort/rollout/maths/scan.hpp"
#include "cohort/rollout/maths/units.hpp"

namespace cohort::detail::maths {

struct Mark {
  std::size_t begin = 0;  ///< Of the mark itself.
  std::size_t end = 0;
  std::string_view content{};
  bool in_passing = false;  ///< "The answer is", which says less than "Answer:".
};

/// The last <answer></answer> that holds something.
inline std::optional<Mark> last_tag(std::string_view text) {
  constexpr std::string_view kOpen = "<answer>";
  constexpr std::string_view kClose = "</answer>";
  for (std::size_t open = 0; (open = text.rfind(kOpen)) != text.npos;) {
    const std::size_t close = text.find(kClose, open);
    const std::string_view content = text.substr(0, close).substr(open + kOpen.size());
    if (close != text.npos && !trim_formatting(content).empty()) {
      return Mark{open, close + kClose.size(), content};
    }
    text = text.substr(0, open);
  }
  return std::nullopt;
}

/// The last \boxed{} that holds something, or "\boxed 7". One that never closes has no content.
inline std::optional<Mark> last_box(std::string_view text) {
  constexpr std::string_view kBox = "\\boxed";
  for (std::size_t box = 0; (box = text.rfind(kBox)) != text.npos; text = text.substr(0, box)) {
    const std::string_view rest = skip(text.substr(box + kBox.size()));
    const std::size_t begin = offset_of(rest, text);
    if (!rest.starts_with('{')) {
      const std::size_t sign = rest.starts_with('-') ? 1 : 0;
      if (const std::size_t length = numeral_length(rest.substr(sign)); length > 0) {
        const std::string_view numeral = rest.substr(0, sign + length);
        const auto deeper = [](int depth, char letter) { return depth_after(letter, depth); };
        const bool closed = std::accumulate(numeral.begin(), numeral.end(), 0, deeper) == 0;
        return Mark{box, begin + numeral.size(), closed ? numeral : std::string_view()};
      }
      continue;
    }
    const std::size_t length = braced_length(rest);
    if (length == 0) {
      return Mark{box, text.size()};
    }
    if (const std::string_view content = rest.substr(1, length - 2);
        !trim_formatting(content).empty()) {
      return Mark{box, begin + length, content};
    }
  }
  return std::nullopt;
}

/// The last "####" line that holds one number, and so is no Markdown heading.
inline std::optional<Mark> last_hashes(std::string_view text) {
  for (std::size_t mark = 0; (mark = text.rfind("####")) != text.npos;) {
    const std::string_view line = first_line(text.substr(mark + 4));
    const std::string_view content = trim_formatting(line);
    if (is_numeral(quantity_of(content).value)) {
      return Mark{mark, mark + 4 + line.size(), content};
    }
    text = text.substr(0, mark);
  }
  return std::nullopt;
}

/// Removes the "is" after the word "answer", or its "would be" or "to the question is".
inline bool take_verb(std::string_view& text) {
  constexpr std::size_t kLongestAside = 60;
  if (text.starts_with("to ")) {
    const std::string_view aside = first_sentence(text.substr(0, kLongestAside));
    const std::size_t verb =
        aside.find(" is", aside.find('"') == aside.npos ? 0 : aside.rfind('"'));
    text.remove_prefix(verb == text.npos ? 0 : verb + 1);
  }
  if (is_among(leading_word(text), "would should must will")) {
    text = skip(text.substr(leading_word(text).size()));
  }
  const std::string_view verb = leading_word(text);
  text.remove_prefix(verb.size());
  return is_among(verb, "is are be");
}

/// The mark that the word at `at` makes, if it introduces an answer.
inline std::optional<Mark> label_at(std::string_view text, std::size_t at, std::size_t length) {
  constexpr std::size_t kNear = 60;
  const std::size_t near = std::min(at, kNear);
  const std::string_view before = skip_back(text.substr(at - near, near), " *_#");
  const std::string_view adjective = trailing_word(before);
  const std::string_view lead =
      skip_back(before.substr(0, before.size() - adjective.size()), " *_#");
  if (is_among(adjective, "wrong incorrect") || is_among(trailing_word(lead), "if whether") ||
      is_check(trailing_word(lead))) {
    return std::nullopt;
  }
  const bool final = is_among(adjective, "final");
  const std::string_view start = final ? lead : before;
  std::string_view rest = skip(text.substr(at + length), " *_");
  const bool heading = rest.starts_with('\n') && (start.empty() || start.ends_with('\n'));
  const bool labelled = heading || take(rest, ":") || take(rest, "=");
  if (!labelled && !take_verb(rest)) {
    return std::nullopt;
  }
  rest = skip(rest, " \n*_`\":");
  if (rest.empty() || is_among(leading_word(rest), "correct right helpful useful clear")) {
    return std::nullopt;
  }
  return Mark{at, offset_of(rest, text) + before_remark(rest).size(), rest, !labelled && !final};
}

/// The last "Answer:", "The answer is" or the like. Its content is all the text after it.
inline std::optional<Mark> last_label(std::string_view text) {
  const std::string small = lower_ascii(text);
  for (std::size_t at = text.size(); at-- > 0;) {
    if ((small[at] != 'a' && small[at] != 'c') || (at > 0 && is_letter(small[at - 1]))) {
      continue;
    }
    for (const std::string_view name : {"answers", "answer", "correct option", "correct choice"}) {
      const bool found = std::string_view(small).substr(at).starts_with(name);
      if (const std::optional<Mark> mark = found ? label_at(text, at, name.size()) : std::nullopt) {
        return mark;
      }
    }
  }
  return std::nullopt;
}

}  // namespace cohort::detail::maths
