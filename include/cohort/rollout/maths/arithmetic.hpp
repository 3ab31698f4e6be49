// Works out an expression of numbers, + - * / and brackets, exactly.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/maths/exact_number.hpp"
#include "cohort/rollout/maths/rational.hpp"

namespace cohort::detail {

/// Throws an InputError, in few words since a model may read them, for anything else.
class Arithmetic {
 public:
  static constexpr std::size_t kLongest = 1000;
  static constexpr int kDeepest = 32;

  explicit Arithmetic(std::string_view expression) : rest_(expression), value_(whole()) {}

  const Rational& value() const { return value_; }

  /// The numbers as they were written, in order and without their signs.
  const std::vector<Decimal>& operands() const { return operands_; }

 private:
  static constexpr const char* kSyntax = "use only numbers and + - * / ( )";

  Rational whole() {
    require(rest_.size() <= kLongest, "the expression is longer than ", kLongest, " bytes");
    Rational value = sum(0);
    skip_blanks();
    require(rest_.empty(), rest_.starts_with(')') ? "a ( is missing" : kSyntax);
    return value;
  }

  Rational sum(int depth) {
    require(depth <= kDeepest, "brackets are nested more than ", kDeepest, " deep");
    Rational value = product(depth);
    while (true) {
      if (next("+")) {
        value = value + product(depth);
      } else if (next_minus()) {
        value = value + -product(depth);
      } else {
        return value;
      }
    }
  }

  Rational product(int depth) {
    Rational value = factor(depth);
    while (true) {
      if (next("*") || next("\u00D7") || next("\\times") || next("\\cdot")) {
        value = value * factor(depth);
      } else if (next("/") || next("\u00F7") || next("\\div")) {
        value = value / factor(depth);
      } else {
        return value;
      }
    }
  }

  Rational factor(int depth) {
    const bool negative = !next("+") && next_minus();
    const Rational value = next("(") ? bracketed(depth) : number();
    return negative ? -value : value;
  }

  Rational bracketed(int depth) {
    Rational value = sum(depth + 1);
    const bool closed = next(")");
    require(closed, rest_.empty() ? "a ) is missing" : kSyntax);
    return value;
  }

  Rational number() {
    require(!rest_.empty(), "a number is missing");
    const bool starts = is_digit(rest_[0]) || rest_[0] == '.';
    const std::optional<Decimal> value = starts ? take_decimal(rest_) : std::nullopt;
    require(value.has_value(), kSyntax);
    operands_.push_back(*value);
    return Rational::of(*value);
  }

  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool next(std::string_view symbol) {
    skip_blanks();
    return take(rest_, symbol);
  }

  bool next_minus() { return next("-") || next("\u2212"); }

  std::string_view rest_;
  std::vector<Decimal> operands_;
  Rational value_;  // last, since its initialiser uses the others
};

}  // namespace cohort::detail
