// Written numbers as exact values, so that 0.50 equals 1/2 and 0.333 does not equal 1/3.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cohort/core/config.hpp"

namespace cohort::detail {

inline bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

/// Removes `prefix` from `text` if it is there.
inline bool take(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  text.remove_prefix(found ? prefix.size() : 0);
  return found;
}

inline std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

/// ±digits × 10^exponent, in the one form with no zero at either end. Zero has no digits.
struct Decimal {
  bool negative = false;
  std::string digits{};
  Index exponent = 0;

  static Decimal of(bool negative, std::string_view digits, Index exponent) {
    const std::size_t first = digits.find_first_not_of('0');
    if (first == std::string_view::npos) {
      return {};
    }
    const std::size_t end = digits.find_last_not_of('0') + 1;
    return {negative, std::string(digits.substr(first, end - first)),
            exponent + static_cast<Index>(digits.size() - end)};
  }

  bool operator==(const Decimal&) const = default;

  Decimal operator*(const Decimal& other) const {
    std::string product(digits.size() + other.digits.size(), '0');
    for (std::size_t i = digits.size(); i-- > 0;) {
      int carry = 0;
      for (std::size_t j = other.digits.size(); j-- > 0;) {
        carry += (product[i + j + 1] - '0') + (digits[i] - '0') * (other.digits[j] - '0');
        product[i + j + 1] = static_cast<char>('0' + carry % 10);
        carry /= 10;
      }
      product[i] = static_cast<char>('0' + carry);
    }
    return of(negative != other.negative, product, exponent + other.exponent);
  }
};

struct Fraction {
  Decimal numerator{};
  Decimal denominator{.digits = "1"};

  bool operator==(const Fraction& other) const {
    return numerator * other.denominator == other.numerator * denominator;
  }
};

/// Removes a sign if there is one, and says whether it was a minus.
inline bool take_minus(std::string_view& text) {
  return !take(text, "+") && take(text, "-");
}

/// Removes a number such as -1,000.50, .5 or 1e-7. Commas must part groups of three.
inline std::optional<Decimal> take_decimal(std::string_view& text) {
  constexpr std::size_t kLongestExponent = 9;
  const bool negative = take_minus(text);
  std::string digits(take_digits(text));
  const bool grouped = !digits.empty() && digits.size() <= 3 && digits[0] != '0';
  while (grouped && take(text, ",")) {
    const std::string_view group = take_digits(text);
    if (group.size() != 3) {
      return std::nullopt;
    }
    digits += group;
  }
  const std::string_view decimals = take(text, ".") ? take_digits(text) : "";
  digits += decimals;
  Index exponent = -std::ssize(decimals);
  if (take(text, "e") || take(text, "E")) {
    const int sign = take_minus(text) ? -1 : 1;
    const std::string_view power = take_digits(text);
    if (power.empty() || power.size() > kLongestExponent) {
      return std::nullopt;
    }
    exponent += sign * std::stoll(std::string(power));
  }
  return digits.empty() ? std::nullopt : std::optional(Decimal::of(negative, digits, exponent));
}

/// Removes an argument of \frac: a number in braces, or one digit.
inline std::optional<Decimal> take_argument(std::string_view& text) {
  if (!text.empty() && is_digit(text[0])) {
    const Decimal digit = Decimal::of(false, text.substr(0, 1), 0);
    text.remove_prefix(1);
    return digit;
  }
  const auto value = take(text, "{") ? take_decimal(text) : std::nullopt;
  return take(text, "}") ? value : std::nullopt;
}

/// The value of `text`, if all of it is a decimal, a/b or \frac{a}{b}. The limit on its length
/// bounds the cost of comparing.
inline std::optional<Fraction> parse_number(std::string_view text) {
  constexpr std::size_t kLongest = 1000;
  if (text.size() > kLongest) {
    return std::nullopt;
  }
  std::optional<Decimal> numerator;
  std::optional<Decimal> denominator = Decimal{.digits = "1"};
  const bool negative_fraction = take(text, "-\\frac");
  if (negative_fraction || take(text, "\\frac")) {
    numerator = take_argument(text);
    denominator = take_argument(text);
  } else {
    numerator = take_decimal(text);
    if (take(text, "/")) {
      denominator = take_decimal(text);
    }
  }
  if (!numerator || !denominator || denominator->digits.empty() || !text.empty()) {
    return std::nullopt;
  }
  denominator->negative = denominator->negative != negative_fraction;
  return Fraction{*numerator, *denominator};
}

}  // namespace cohort::detail
