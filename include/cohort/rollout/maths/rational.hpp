// Exact rational numbers of bounded size, over Boost's integers.
#pragma once

#include <algorithm>
#include <boost/multiprecision/cpp_int.hpp>
#include <cstdlib>
#include <string>
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/rollout/maths/exact_number.hpp"

namespace cohort::detail {

/// Throws an InputError for a division by zero, and for a number of over about 1,200 digits.
class Rational {
 public:
  static Rational of(const Decimal& value) {
    require(std::abs(value.exponent) <= kMostBits, "a number is too large");
    const Integer digits(value.digits.empty() ? "0" : value.digits);
    return {(value.negative ? -digits : digits) * power_of_ten(value.exponent),
            power_of_ten(-value.exponent)};
  }

  Rational operator-() const { return {-top_, bottom_}; }

  Rational operator+(const Rational& other) const {
    return {top_ * other.bottom_ + other.top_ * bottom_, bottom_ * other.bottom_};
  }

  Rational operator*(const Rational& other) const {
    return {top_ * other.top_, bottom_ * other.bottom_};
  }

  Rational operator/(const Rational& other) const {
    return {top_ * other.bottom_, bottom_ * other.top_};
  }

  bool operator==(const Rational& other) const {
    return top_ * other.bottom_ == other.top_ * bottom_;
  }

  /// "-7", "0.125", or "10/3 = 3.333333..." if the decimals never end.
  std::string text() const {
    constexpr std::size_t kShownPlaces = 6;
    const std::string sign = top_.sign() * bottom_.sign() < 0 ? "-" : "";
    // If the decimals end, they do so within as many places as the denominator has bits.
    const std::size_t places = std::max(bits(bottom_), kShownPlaces);
    const Integer scaled = top_ * power_of_ten(static_cast<Index>(places));
    const Integer quotient = scaled / bottom_;
    std::string digits = abs(quotient).str();
    digits.insert(0, places + 1 - std::min(digits.size(), places + 1), '0');
    const std::size_t point = digits.size() - places;
    digits.insert(point, 1, '.');
    if (quotient * bottom_ == scaled) {
      const std::size_t last = digits.find_last_not_of('0');
      return sign + digits.substr(0, last == point ? point : last + 1);
    }
    const Integer common = gcd(top_, bottom_);
    return concat(sign, abs(top_ / common).str(), '/', abs(bottom_ / common).str(), " = ", sign,
                  digits.substr(0, point + 1 + kShownPlaces), "...");
  }

 private:
  using Integer = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>,
                                                boost::multiprecision::et_off>;

  static constexpr int kMostBits = 4096;

  static std::size_t bits(const Integer& value) {
    return value.is_zero() ? 0 : msb(abs(value)) + 1;
  }

  /// 1 for a negative exponent.
  static Integer power_of_ten(Index exponent) {
    return pow(Integer(10), static_cast<unsigned>(std::max<Index>(exponent, 0)));
  }

  Rational(Integer top, Integer bottom) : top_(std::move(top)), bottom_(std::move(bottom)) {
    require(!bottom_.is_zero(), "division by zero");
    require(std::max(bits(top_), bits(bottom_)) <= kMostBits, "a number is too large");
  }

  Integer top_;
  Integer bottom_;
};

}  // namespace cohort::detail
