// Reads an expression in LaTeX or plain text, by recursive descent.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/rollout/maths/expression.hpp"
#include "cohort/rollout/maths/scan.hpp"

namespace cohort::detail::maths {

/// Whether `command` is a Greek letter that may name a variable.
inline bool is_greek(std::string_view command) {
  return take(command, "\\") &&
         is_among(command,
                  "alpha beta gamma delta epsilon theta lambda mu rho sigma tau phi omega");
}

class ExpressionReader {
 public:
  /// The expression, if all of `text` is one within the limits on length and depth.
  static std::optional<Sum> read(std::string_view text) {
    if (text.size() > kLongest) {
      return std::nullopt;
    }
    ExpressionReader reader(text);
    const Sum whole = reader.sum(0);
    return !reader.failed_ && skip(reader.rest_).empty() ? std::optional(whole) : std::nullopt;
  }

 private:
  explicit ExpressionReader(std::string_view text) : rest_(text) {}

  /// Drops the rest of the text, so that every loop ends.
  Sum give_up() {
    failed_ = true;
    rest_ = {};
    return constant({});
  }

  bool next(std::string_view symbol) {
    rest_ = skip(rest_);
    const bool command = symbol[0] == '\\';
    return (!command || leading_command(rest_) == symbol) && take(rest_, symbol);
  }

  bool at_function() const {
    std::string_view command = leading_command(skip(rest_));
    return take(command, "\\") &&
           is_among(command, "sin cos tan cot sec csc arcsin arccos arctan sinh cosh ln log exp");
  }

  /// Whether a factor follows with no sign between, as in 2x. A number never does.
  bool at_joined_factor() const {
    const std::string_view rest = skip(rest_);
    return !rest.empty() && (is_letter(rest[0]) || starts_with_any(rest, "([{\\")) &&
           leading_command(rest) != "\\times";
  }

  bool minus() { return !next("+") && next("-"); }

  Sum sum(int depth) {
    Sum terms;
    do {
      const bool negative = minus();
      const Sum part = negative ? negated(product(depth)) : product(depth);
      terms.insert(terms.end(), part.begin(), part.end());
    } while (starts_with_any(skip(rest_), "+-"));
    return terms;
  }

  // What follows a "/" is one factor, since 1/2\pi can be read in two ways.
  Sum product(int depth) {
    rest_ = skip(rest_);
    const std::optional<Value> mixed = take_mixed_number(rest_);
    Sum value = mixed ? constant(*mixed) : power(depth);
    bool has_number = is_rational(value);
    while (true) {
      if (next("/")) {
        value = quotient(value, signed_power(depth));
        value = at_joined_factor() ? give_up() : value;
      } else if (next("\\times") || next("*") || at_joined_factor()) {
        const Sum factor = signed_power(depth);
        const bool second_number = has_number && is_rational(factor);
        has_number = has_number || is_rational(factor);
        value = second_number ? unworked(value, factor) : multiplied(value, factor);
      } else {
        return value;
      }
    }
  }

  /// A product whose numbers stay apart, so that 2 × 3 is 3 × 2 and not 6.
  static Sum unworked(const Sum& left, const Sum& number) {
    Term term = as_term(left);
    const bool first = std::ranges::count(term.factors, "number", &Factor::name) == 0;
    if (first) {
      term.factors.push_back({"number", {constant(term.coefficient)}});
      term.coefficient = {};
    }
    term.factors.push_back({"number", {number}});
    return {term};
  }

  Sum quotient(const Sum& top, const Sum& bottom) {
    return as_term(bottom).coefficient.is_zero() ? give_up() : divided(top, bottom);
  }

  Sum signed_power(int depth) { return minus() ? negated(power(depth)) : power(depth); }

  Sum power(int depth) {
    Sum value = atom(depth);
    if (next("_")) {
      value = operation("_", {value, script(depth)});
    }
    if (next("!")) {
      value = operation("!", {value});
    }
    return next("^") ? operation("^", {value, script(depth)}) : value;
  }

  /// What follows ^, _ or \sqrt. Plain text writes 2^10 for 2^{10}.
  Sum script(int depth) {
    const bool negative = minus();
    const Sum value = at_number() ? number() : atom(depth + 1, 0);
    return negative ? negated(value) : value;
  }

  /// An argument of \frac: a group, or one digit or symbol.
  Sum argument(int depth) {
    rest_ = skip(rest_);
    if (!has_digit(rest_.substr(0, 1))) {
      return atom(depth + 1, 0);
    }
    const Decimal digit = Decimal::of(false, rest_.substr(0, 1), 0);
    rest_.remove_prefix(1);
    return constant({.factor = {digit}});
  }

  bool at_number() const { return starts_with_any(skip(rest_), "0123456789."); }

  Sum number() {
    rest_ = skip(rest_);
    const std::optional<Value> value = take_number(rest_);
    return value ? constant(*value) : give_up();
  }

  /// A group lies `step` deeper than `depth`. An argument has counted its own step.
  Sum atom(int depth, int step = 1) {
    if (depth > kDeepest) {
      return give_up();
    }
    for (const std::string_view pair : {"()", "{}", "[]"}) {
      if (next(pair.substr(0, 1))) {
        const Sum inside = sum(depth + step);
        return next(pair.substr(1)) ? inside : give_up();
      }
    }
    if (at_number()) {
      return number();
    }
    return rest_.starts_with('\\') ? command(depth) : variable();
  }

  /// Four letters in a row are a word, whose order matters.
  Sum variable() {
    if (rest_.empty() || !is_letter(rest_[0]) || leading_word(rest_).size() > 3) {
      return give_up();
    }
    const std::string name(1, rest_[0]);
    rest_.remove_prefix(1);
    return operation(name);
  }

  Sum command(int depth) {
    const bool is_function = at_function();
    const std::string name(leading_command(rest_));
    rest_.remove_prefix(name.size());
    if (is_function) {
      return function(name, depth);
    }
    if (name == "\\frac") {
      const Sum top = argument(depth);
      return quotient(top, argument(depth));
    }
    if (name == "\\binom") {
      const Sum top = argument(depth);
      return operation(name, {top, argument(depth)});
    }
    if (name == "\\sqrt") {
      return root(depth);
    }
    if (name == "\\pi") {
      return constant({.pi = 1});
    }
    return name == "\\infty" || is_greek(name) ? operation(name) : give_up();
  }

  Sum root(int depth) {
    if (!skip(rest_).starts_with('[')) {
      return square_root(script(depth));
    }
    const Sum index = atom(depth);
    return operation("root", {index, script(depth)});
  }

  /// \log_2(x), \sin^2 x or \cos 2x. Without brackets, the argument runs to the next function.
  Sum function(const std::string& name, int depth) {
    const Sum base = next("_") ? argument(depth) : Sum();
    const Sum exponent = next("^") ? argument(depth) : Sum();
    const bool bracketed = starts_with_any(skip(rest_), "({");
    Sum operand = bracketed ? atom(depth) : power(depth + 1);
    while (!bracketed && at_joined_factor() && !at_function()) {
      operand = multiplied(operand, power(depth + 1));
    }
    return operation(name, {base, exponent, operand});
  }

  std::string_view rest_;
  bool failed_ = false;
};

/// Whether `text` is one number: 2, -1/2 or 3\sqrt{2}\pi, but not 1 + 2 or 2x.
inline bool is_number(std::string_view text) {
  const std::optional<Sum> sum = ExpressionReader::read(text);
  return sum && is_constant(*sum);
}

}  // namespace cohort::detail::maths
