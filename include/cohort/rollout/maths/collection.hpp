// Answers made of several: lists, sets, tuples, intervals and matrices.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/ascii.hpp"
#include "cohort/rollout/maths/scan.hpp"
#include "cohort/rollout/maths/units.hpp"

namespace cohort::detail::maths {

inline bool is_set(std::string_view text) {
  return text.starts_with("\\{") && text.ends_with("\\}") &&
         bracketed_length(text.substr(1)) == text.size() - 1;
}

/// Splits at commas, though not at those of 1,000 where the list's own have a space after them.
inline std::vector<std::string_view> split_commas(std::string_view text) {
  const std::vector<std::string_view> spaced = split_outside(text, {", "}).items;
  const auto is_whole = [](std::string_view item) {
    return split_outside(item, {","}).separators.empty() || is_number(item);
  };
  const bool grouped = spaced.size() > 1 && std::ranges::all_of(spaced, is_whole);
  return grouped ? spaced : split_outside(text, {","}).items;
}

/// Whether the commas of `text` only part thousands, as in "x = 1,000 cm".
inline bool is_grouped_number(std::string_view text) {
  const std::string_view value = text.substr(text.find('=') + 1);
  return text.find(',') >= offset_of(value, text) && has(value, ",") &&
         is_number(quantity_of(trim_formatting(value)).value);
}

/// The members of a set or of a list without brackets. 1 \pm 2 is two, and most answers are one.
inline std::vector<std::string> members_of(std::string_view text) {
  const bool set = is_set(text);
  text = set ? text.substr(2, text.size() - 4) : text;
  std::vector<std::string> members;
  for (const std::string_view part :
       split_outside(text, {", or ", ", and ", " or ", " and ", ";"}).items) {
    const bool one = !set && is_grouped_number(part);
    for (const std::string_view item : one ? std::vector{part} : split_commas(part)) {
      if (has(item, "\\pm") || has(item, "\\mp")) {
        members.push_back(replaced(replaced(item, "\\pm", "+"), "\\mp", "-"));
        members.push_back(replaced(replaced(item, "\\pm", "-"), "\\mp", "+"));
      } else {
        members.emplace_back(item);
      }
    }
  }
  return members;
}

/// Items whose order matters. Two sequences are equal if their shapes and their items are.
struct Sequence {
  std::string shape;
  std::vector<std::string_view> items;
};

/// A matrix, a tuple, an interval or a ratio.
inline std::optional<Sequence> sequence_of(std::string_view text) {
  if (std::string_view rest = text;
      take(rest, "\\matrix") && !rest.empty() && braced_length(rest) == rest.size()) {
    const std::string_view inside = skip_back(rest.substr(1, rest.size() - 2), " \n\\");
    const Parts cells = split_outside(inside, {"&", "\\\\"});
    Sequence matrix{"matrix", cells.items};
    for (const std::string_view separator : cells.separators) {
      matrix.shape += separator;
    }
    return matrix;
  }
  if (starts_with_any(text, "([") && bracketed_length(text) == text.size()) {
    const Sequence tuple{{text.front(), text.back()},
                         split_commas(text.substr(1, text.size() - 2))};
    return tuple.items.size() > 1 ? std::optional(tuple) : std::nullopt;
  }
  const Sequence ratio{":", split_outside(text, {":"}).items};
  const auto is_minutes = [](std::string_view item) { return item.starts_with('0'); };
  const bool time = std::any_of(ratio.items.begin() + 1, ratio.items.end(), is_minutes);
  return ratio.items.size() > 1 && !time ? std::optional(ratio) : std::nullopt;
}

}  // namespace cohort::detail::maths
