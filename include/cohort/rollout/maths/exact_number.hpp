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

/// Removes a whole number. It has a value if it has 1 to 9 digits, so a product of two fits.
inline std::optional<Index> take_count(std::string_view& text) {
  const std::string digits(take_digits(text));
  return digits.empty() || digits.size() > 9 ? std::nullopt
                                             : std::optional<Index>(std::stoll(digits));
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
  Decimal numerator{.digits = "1"};
  Decimal denominator{.digits = "1"};

  bool is_negative() const { return numerator.negative != denominator.negative; }
  Fraction inverse() const { return {denominator, numerator}; }

  Fraction operator*(const Fraction& other) const {
    return {numerator * other.numerator, denominator * other.denominator};
  }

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
    const std::optional<Index> power = take_count(text);
    if (!power) {
      return std::nullopt;
    }
    exponent += sign * *power;
  }
  return digits.empty() ? std::nullopt : std::optional(Decimal::of(negative, digits, exponent));
}

}  // namespace cohort::detail
