// Exact rational numbers of bounded size, over OpenSSL's integers.
#pragma once

#include <openssl/bn.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/rollout/maths/exact_number.hpp"

namespace cohort::detail {

class BigInteger {
 public:
  explicit BigInteger(const std::string& digits = "0") {
    BIGNUM* number = nullptr;
    check(BN_dec2bn(&number, digits.c_str()) != 0);
    number_.reset(number, BN_free);
  }

  int bits() const { return BN_num_bits(get()); }
  bool is_zero() const { return BN_is_zero(get()) != 0; }
  bool is_negative() const { return BN_is_negative(get()) != 0; }

  /// Without the sign.
  std::string digits() const {
    const auto release = [](char* text) { OPENSSL_free(text); };
    const std::unique_ptr<char, decltype(release)> text(BN_bn2dec(get()), release);
    check(text != nullptr);
    return text.get() + (is_negative() ? 1 : 0);
  }

  BigInteger operator+(const BigInteger& other) const {
    return made([&](BIGNUM* out, BN_CTX*) { return BN_add(out, get(), other.get()); });
  }

  BigInteger operator*(const BigInteger& other) const {
    return made([&](BIGNUM* out, BN_CTX* room) { return BN_mul(out, get(), other.get(), room); });
  }

  /// Rounds towards zero.
  BigInteger operator/(const BigInteger& other) const {
    return made(
        [&](BIGNUM* out, BN_CTX* room) { return BN_div(out, nullptr, get(), other.get(), room); });
  }

  BigInteger gcd(const BigInteger& other) const {
    return made([&](BIGNUM* out, BN_CTX* room) { return BN_gcd(out, get(), other.get(), room); });
  }

  bool operator==(const BigInteger& other) const { return BN_cmp(get(), other.get()) == 0; }

 private:
  static void check(bool succeeded) {
    if (!succeeded) {
      throw std::bad_alloc();
    }
  }

  template <class Operation>
  static BigInteger made(Operation operation) {
    const std::unique_ptr<BN_CTX, void (*)(BN_CTX*)> room(BN_CTX_new(), BN_CTX_free);
    BigInteger result;
    check(room && operation(result.get(), room.get()) != 0);
    return result;
  }

  BIGNUM* get() const { return number_.get(); }

  std::shared_ptr<BIGNUM> number_;  // never changed once it is shared
};

/// Throws an InputError for a division by zero, and for a number of over about 1,200 digits.
class Rational {
 public:
  static Rational of(const Decimal& value) {
    require(std::abs(value.exponent) <= kMostBits, "a number is too large");
    const auto zeros = [](Index count) { return std::string(std::max<Index>(count, 0), '0'); };
    return {BigInteger((value.negative ? "-0" : "0") + value.digits + zeros(value.exponent)),
            BigInteger('1' + zeros(-value.exponent))};
  }

  Rational operator-() const { return {top_ * BigInteger("-1"), bottom_}; }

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
    const std::string sign =
        !top_.is_zero() && top_.is_negative() != bottom_.is_negative() ? "-" : "";
    // If the decimals end, they do so within as many places as the denominator has bits.
    const std::size_t places = std::max<std::size_t>(bottom_.bits(), kShownPlaces);
    const BigInteger scaled = top_ * BigInteger('1' + std::string(places, '0'));
    const BigInteger quotient = scaled / bottom_;
    std::string digits = quotient.digits();
    digits.insert(0, places + 1 - std::min(digits.size(), places + 1), '0');
    const std::size_t point = digits.size() - places;
    digits.insert(point, 1, '.');
    if (quotient * bottom_ == scaled) {
      const std::size_t last = digits.find_last_not_of('0');
      return sign + digits.substr(0, last == point ? point : last + 1);
    }
    const BigInteger common = top_.gcd(bottom_);
    return concat(sign, (top_ / common).digits(), '/', (bottom_ / common).digits(), " = ", sign,
                  digits.substr(0, point + 1 + kShownPlaces), "...");
  }

 private:
  static constexpr int kMostBits = 4096;

  Rational(BigInteger top, BigInteger bottom) : top_(std::move(top)), bottom_(std::move(bottom)) {
    require(!bottom_.is_zero(), "division by zero");
    require(std::max(top_.bits(), bottom_.bits()) <= kMostBits, "a number is too large");
  }

  BigInteger top_;
  BigInteger bottom_;
};

}  // namespace cohort::detail
