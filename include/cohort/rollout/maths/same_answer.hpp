// Whether two answers are equal, from the outside in: choices, lists, relations, tuples, values.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/rollout/maths/choice.hpp"
#include "cohort/rollout/maths/collection.hpp"
#include "cohort/rollout/maths/expression_reader.hpp"
#include "cohort/rollout/maths/relation.hpp"
#include "cohort/rollout/maths/units.hpp"

namespace cohort::detail::maths {

/// `text` without its spacing, or the braces of x^{2}. A space between two digits stays, and so
/// does the one that makes "1, 234" a list.
inline std::string compact(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at + 1);
    if (text[at] == '{' && ends_with_any(result, "^_") && rest.size() > 1 && rest[1] == '}') {
      result += rest[0];
      at += 2;
    } else if (!starts_with_any(text.substr(at), " \n")) {
      result += text[at];
    } else if (ends_with_any(result, "0123456789,") && has_digit(rest.substr(0, 1))) {
      result += ' ';
    }
  }
  return result;
}

/// Compares an expected answer with a given one. Each step inwards is a Comparison one deeper.
struct Comparison {
  int depth = 0;

  bool operator()(std::string_view expected, std::string_view given) const {
    expected = trim_formatting(expected);
    given = trim_formatting(given);
    if (compact(expected) == compact(given)) {
      return true;
    }
    if (std::max(expected.size(), given.size()) > kLongest || depth > kDeepest) {
      return false;
    }
    // The first step that applies decides.
    for (const auto step : {&Comparison::choices, &Comparison::words, &Comparison::times,
                            &Comparison::memberships, &Comparison::unions, &Comparison::lists,
                            &Comparison::relations, &Comparison::sequences}) {
      if (const Verdict verdict = (this->*step)(expected, given)) {
        return *verdict;
      }
    }
    return quantities(expected, given);
  }

 private:
  using Verdict = std::optional<bool>;

  Comparison inner() const { return {depth + 1}; }

  Verdict choices(std::string_view expected, std::string_view given) const {
    const std::optional<Choice> left = choice_of(expected);
    const std::optional<Choice> right = choice_of(given);
    if (left && right) {
      return left->letter == right->letter;
    }
    if (left && !left->value.empty()) {
      return inner()(left->value, given);
    }
    if (right && !right->value.empty()) {
      return inner()(expected, right->value);
    }
    return std::nullopt;
  }

  Verdict words(std::string_view expected, std::string_view given) const {
    if (!is_words(expected) || !is_words(given) || members_of(expected).size() > 1) {
      return std::nullopt;
    }
    return same_words(expected, given);
  }

  /// 4 p.m. is 4 PM, and neither 4 a.m. nor 4.
  Verdict times(std::string_view expected, std::string_view given) const {
    const auto without_stops = [](std::string_view text) {
      return replaced(replaced(lower_ascii(compact(text)), "a.m", "am"), "p.m", "pm");
    };
    const std::string time = without_stops(expected);
    const std::string_view suffix = skip(time, "0123456789:");
    if (!has_digit(time) || !is_among(suffix, "am pm")) {
      return std::nullopt;
    }
    return time == without_stops(given);
  }

  /// "x \in S" is S.
  Verdict memberships(std::string_view expected, std::string_view given) const {
    const Parts left = split_outside(expected, {"\\in"});
    const Parts right = split_outside(given, {"\\in"});
    const auto is_membership = [](const Parts& parts) {
      return parts.items.size() == 2 && is_name(parts.items[0]);
    };
    if (!is_membership(left) && !is_membership(right)) {
      return std::nullopt;
    }
    return same_names(expected, given) && inner()(is_membership(left) ? left.items[1] : expected,
                                                  is_membership(right) ? right.items[1] : given);
  }

  /// A union of intervals may also be written "x < 1 or x > 2".
  Verdict unions(std::string_view expected, std::string_view given) const {
    const Parts left = split_outside(expected, {"\\cup", " or "});
    const Parts right = split_outside(given, {"\\cup", " or "});
    const auto is_union = [](const Parts& parts) {
      return std::ranges::count(parts.separators, "\\cup") > 0;
    };
    if (!is_union(left) && !is_union(right)) {
      return std::nullopt;
    }
    return same_in_any_order(left.items, right.items, inner());
  }

  Verdict lists(std::string_view expected, std::string_view given) const {
    const std::vector<std::string> left = members_of(expected);
    const std::vector<std::string> right = members_of(given);
    if (left.size() == 1 && right.size() == 1 && !is_set(expected) && !is_set(given)) {
      return std::nullopt;
    }
    if (left.size() == 1 && has(given, " or ")) {  // 1/2 or 0.5
      return std::ranges::all_of(right, [&](const auto& guess) { return inner()(left[0], guess); });
    }
    if (right.size() == 1 && has(expected, " or ")) {
      return std::ranges::all_of(left, [&](const auto& form) { return inner()(form, right[0]); });
    }
    // Without their names, only the order tells x = 1, y = 2 from x = 2, y = 1.
    if (left.size() > 1 && !same_names(left[0], left[1]) && !has(given, "=")) {
      const std::optional<Sequence> tuple =
          given.starts_with('(') ? sequence_of(given) : std::nullopt;
      return tuple ? std::ranges::equal(left, tuple->items, inner())
                   : std::ranges::equal(left, right, inner());
    }
    return same_in_any_order(left, right, inner());
  }

  /// False only if both give a value to a name, and the names differ.
  static bool same_names(std::string_view left, std::string_view right) {
    const std::optional<Assignment> first = assignment_of(relation_of(left));
    const std::optional<Assignment> second = assignment_of(relation_of(right));
    return !first || !second || first->name.empty() || second->name.empty() ||
           compact(first->name) == compact(second->name);
  }

  Verdict relations(std::string_view expected, std::string_view given) const {
    const Parts left = relation_of(expected);
    const Parts right = relation_of(given);
    if (left.separators.empty() && right.separators.empty()) {
      return std::nullopt;
    }
    const std::optional<Assignment> first = assignment_of(left);
    const std::optional<Assignment> second = assignment_of(right);
    if (first && second) {
      return same_names(expected, given) && inner()(first->value, second->value);
    }
    if (left.separators != right.separators) {
      return false;
    }
    const bool symmetric = left.separators.size() == 1 && left.separators[0] == "=";
    return symmetric ? same_in_any_order(left.items, right.items, inner())
                     : std::ranges::equal(left.items, right.items, inner());
  }

  Verdict sequences(std::string_view expected, std::string_view given) const {
    const std::optional<Sequence> left = sequence_of(expected);
    const std::optional<Sequence> right = sequence_of(given);
    if (!left && !right) {
      return std::nullopt;
    }
    return left && right && left->shape == right->shape &&
           std::ranges::equal(left->items, right->items, inner());
  }

  static bool same_expression(std::string_view expected, std::string_view given) {
    const std::optional<Sum> left = ExpressionReader::read(expected);
    const std::optional<Sum> right = left ? ExpressionReader::read(given) : std::nullopt;
    return right && same_sum(*left, *right);
  }

  /// A unit may be left out, but 5 cm is not 5 m.
  static bool quantities(std::string_view expected, std::string_view given) {
    const Quantity left = quantity_of(expected);
    const Quantity right = quantity_of(given);
    const bool clash =
        !left.measure.empty() && !right.measure.empty() && left.measure != right.measure;
    return !clash && (same_expression(left.value, right.value) || same_expression(expected, given));
  }
};

/// Whether `given` is the `expected` answer. Both are as `plain_maths` spells them.
inline bool same_answer(std::string_view expected, std::string_view given) {
  return Comparison{}(expected, given);
}

}  // namespace cohort::detail::maths
