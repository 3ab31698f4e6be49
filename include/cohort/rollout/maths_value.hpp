// The exact value of an answer in simple LaTeX: a fraction, times a square root, times a power of
// π. Sums and powers are not worked out, so a reply that repeats the question does not pass.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/exact_number.hpp"

namespace cohort::detail {

/// factor × √radicand × π^pi.
struct MathsValue {
  Fraction factor{};
  std::optional<Fraction> radicand{};
  int pi = 0;

  bool is_rational() const { return !radicand && pi == 0; }

  MathsValue operator*(const MathsValue& other) const {
    const bool rooted = radicand || other.radicand;
    const Fraction under = radicand.value_or(Fraction{}) * other.radicand.value_or(Fraction{});
    return {factor * other.factor, rooted ? std::optional(under) : std::nullopt, pi + other.pi};
  }

  MathsValue inverse() const {
    return {factor.inverse(), radicand ? std::optional(radicand->inverse()) : std::nullopt, -pi};
  }

  /// A root never equals a plain number: √49 is the question to which 7 is the answer.
  bool operator==(const MathsValue& other) const {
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

class MathsReader {
 public:
  /// The value of `text`, if all of it is one. The limits on length and depth bound the cost.
  static std::optional<MathsValue> read(std::string_view text) {
    constexpr std::size_t kLongest = 1000;
    MathsReader reader(text);
    const Value value = text.size() <= kLongest ? reader.quotient(0) : std::nullopt;
    return reader.rest_.empty() ? value : std::nullopt;
  }

 private:
  using Value = std::optional<MathsValue>;

  static constexpr int kDeepest = 8;

  explicit MathsReader(std::string_view text) : rest_(text) {}

  static Value value_of(const std::optional<Decimal>& number) {
    return number ? Value({.factor = {*number}}) : std::nullopt;
  }

  static Value multiply(const Value& left, const Value& right) {
    return left && right ? Value(*left * *right) : std::nullopt;
  }

  static Value divide(const Value& top, const Value& bottom) {
    const bool nonzero = bottom && !bottom->factor.numerator.digits.empty();
    return nonzero ? multiply(top, bottom->inverse()) : std::nullopt;
  }

  Value sign() { return value_of(Decimal::of(take_minus(rest_), "1", 0)); }

  // What follows a "/" is one factor, since 1/2\pi can be read in two ways.
  Value quotient(int depth) {
    if (depth > kDeepest) {
      return std::nullopt;
    }
    Value value = sign();
    if (const Value whole = mixed()) {
      return multiply(value, whole);
    }
    value = multiply(value, factor(depth));
    while (value && (rest_.starts_with("\\sqrt") || rest_.starts_with("\\pi"))) {
      value = multiply(value, factor(depth));
    }
    if (take(rest_, "/")) {
      value = multiply(value, sign());
      value = divide(value, factor(depth));
    }
    return value;
  }

  Value factor(int depth) {
    if (take(rest_, "\\pi")) {
      return MathsValue{.pi = 1};
    }
    if (take(rest_, "\\sqrt")) {
      const Value under = rest_.starts_with('{') ? argument(depth) : number();
      const bool real = under && under->is_rational() && !under->factor.is_negative() &&
                        !under->factor.numerator.digits.empty();
      return real ? Value({.radicand = under->factor}) : std::nullopt;
    }
    if (take(rest_, "\\frac")) {
      const Value top = argument(depth);
      return divide(top, argument(depth));
    }
    return number();
  }

  /// A group in braces, or one digit.
  Value argument(int depth) {
    if (!rest_.empty() && is_digit(rest_[0])) {
      const Decimal digit = Decimal::of(false, rest_.substr(0, 1), 0);
      rest_.remove_prefix(1);
      return value_of(digit);
    }
    const Value value = take(rest_, "{") ? quotient(depth + 1) : std::nullopt;
    return take(rest_, "}") ? value : std::nullopt;
  }

  /// A decimal, which may be in scientific notation.
  Value number() {
    const bool has_sign = rest_.starts_with('-') || rest_.starts_with('+');
    const Value value = has_sign ? std::nullopt : value_of(take_decimal(rest_));
    if (!take(rest_, "\\times10^")) {
      return value;
    }
    const bool braced = take(rest_, "{");
    const int direction = take_minus(rest_) ? -1 : 1;
    const std::optional<Index> power = take_count(rest_);
    const bool whole = power && (!braced || take(rest_, "}"));
    return whole ? multiply(value, value_of(Decimal::of(false, "1", direction * *power))) : Value();
  }

  /// 2 1/2, 2\frac{1}{2} or 2\frac12, whose fraction must be proper. Otherwise it takes nothing.
  Value mixed() {
    std::string_view text = rest_;
    const std::optional<Index> whole = take_count(text);
    std::optional<Index> top;
    std::optional<Index> bottom;
    if (take(text, " ")) {
      top = take_count(text);
      bottom = take(text, "/") ? take_count(text) : std::nullopt;
    } else if (take(text, "\\frac")) {
      top = take_count_argument(text);
      bottom = take_count_argument(text);
    }
    if (!whole || !top || !bottom || *top >= *bottom) {
      return std::nullopt;
    }
    rest_ = text;
    const auto decimal = [](Index count) { return Decimal::of(false, concat(count), 0); };
    return MathsValue{.factor = {decimal(*whole * *bottom + *top), decimal(*bottom)}};
  }

  static std::optional<Index> take_count_argument(std::string_view& text) {
    if (take(text, "{")) {
      const std::optional<Index> count = take_count(text);
      return take(text, "}") ? count : std::nullopt;
    }
    std::string_view digit = text.substr(0, 1);
    text.remove_prefix(digit.size());
    return take_count(digit);
  }

  std::string_view rest_;
};

/// The items of a tuple or an interval, such as (1,2) or [0,1), after its two brackets as one item.
/// Anything else is one item.
inline std::vector<std::string> answer_items(std::string_view text) {
  if (text.find_first_of("([") != 0 || text.find_last_of(")]") != text.size() - 1) {
    return {std::string(text)};
  }
  std::vector<std::string> items = {{text.front(), text.back()}, ""};
  for (const char letter : text.substr(1, text.size() - 2)) {
    if (letter == ',') {
      items.emplace_back();
    } else {
      items.back() += letter;
    }
  }
  return items;
}

/// Whether two bare answers have the same value, or where `expected` has none, the same text.
inline bool same_answer(std::string_view expected, std::string_view given) {
  const auto same = [](const std::string& left, const std::string& right) {
    const std::optional<MathsValue> value = MathsReader::read(left);
    return value ? value == MathsReader::read(right) : left == right;
  };
  return std::ranges::equal(answer_items(expected), answer_items(given), same);
}

}  // namespace cohort::detail
