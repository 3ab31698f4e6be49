// The exact value of a number in an answer: a fraction, times a square root, times a power of π.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/rollout/maths/exact_number.hpp"
#include "cohort/rollout/maths/scan.hpp"

namespace cohort::detail::maths {

/// factor × √radicand × π^pi.
struct Value {
  Fraction factor{};
  std::optional<Fraction> radicand{};
  int pi = 0;

  bool is_rational() const { return !radicand && pi == 0; }
  bool is_zero() const { return factor.numerator.digits.empty(); }

  Value operator*(const Value& other) const {
    const bool rooted = radicand || other.radicand;
    const Fraction under = radicand.value_or(Fraction{}) * other.radicand.value_or(Fraction{});
    return {factor * other.factor, rooted ? std::optional(under) : std::nullopt, pi + other.pi};
  }

  Value inverse() const {
    return {factor.inverse(), radicand ? std::optional(radicand->inverse()) : std::nullopt, -pi};
  }

  /// A root never equals a plain number: √49 is the question to which 7 is the answer.
  bool operator==(const Value& other) const {
    if (pi != other.pi || radicand.has_value() != other.radicand.has_value()) {
      return false;
    }
    if (!radicand) {
      return factor == other.factor;
    }
    return factor.is_negative() == other.factor.is_negative() &&
           factor * factor * *radicand == other.factor * other.factor * *other.radicand;
  }
};

/// Removes a whole number in braces, or else one digit.
inline std::optional<Index> take_count_argument(std::string_view& text) {
  if (take(text, "{")) {
    const std::optional<Index> count = take_count(text);
    return take(text, "}") ? count : std::nullopt;
  }
  std::string_view digit = text.substr(0, 1);
  text.remove_prefix(digit.size());
  return take_count(digit);
}

/// Removes 2 1/2, 2\frac{1}{2} or 2\frac12, whose fraction must be proper. Otherwise it removes
/// nothing.
inline std::optional<Value> take_mixed_number(std::string_view& text) {
  std::string_view rest = text;
  const std::optional<Index> whole = take_count(rest);
  std::optional<Index> top;
  std::optional<Index> bottom;
  const bool spaced = take(rest, " ");
  if (take(rest, "\\frac")) {
    top = take_count_argument(rest);
    bottom = take_count_argument(rest);
  } else if (spaced) {
    top = take_count(rest);
    bottom = take(rest, "/") ? take_count(rest) : std::nullopt;
  }
  if (!whole || !top || !bottom || *top >= *bottom) {
    return std::nullopt;
  }
  text = rest;
  const auto decimal = [](Index count) { return Decimal::of(false, concat(count), 0); };
  return Value{.factor = {decimal(*whole * *bottom + *top), decimal(*bottom)}};
}

/// Removes the "\times 10^3" of scientific notation, and gives its power. Otherwise it removes
/// nothing.
inline std::optional<Index> take_scale(std::string_view& text) {
  std::string_view rest = skip(text);
  const bool times = take(rest, "\\times") || take(rest, "*") || take(rest, "x ");
  rest = skip(rest);
  if (!times || !take(rest, "10^")) {
    return std::nullopt;
  }
  const bool braced = take(rest, "{");
  const int direction = take_minus(rest) ? -1 : 1;
  const std::optional<Index> power = take_count(rest);
  if (!power || (braced && !take(rest, "}"))) {
    return std::nullopt;
  }
  text = rest;
  return direction * *power;
}

/// Removes a decimal without a sign, which may be in scientific notation. The e of 2e or 2e^x is
/// left.
inline std::optional<Value> take_number(std::string_view& text) {
  std::size_t length = std::min(text.find_first_not_of("0123456789.,"), text.size());
  std::string_view power = text.substr(length);
  if (take(power, "e") || take(power, "E")) {
    take_minus(power);
    length = take_digits(power).empty() ? length : text.size() - power.size();
  }
  std::string_view written = text.substr(0, length);
  text.remove_prefix(length);
  const std::optional<Decimal> number = take_decimal(written);
  if (!number || !written.empty()) {
    return std::nullopt;
  }
  return Value{.factor = {*number * Decimal::of(false, "1", take_scale(text).value_or(0))}};
}

}  // namespace cohort::detail::maths
