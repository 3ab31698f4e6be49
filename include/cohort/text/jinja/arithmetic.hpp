// The operators that make a new value of two: + - * / // % ** and ~.
#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "cohort/text/jinja/strings.hpp"

namespace cohort::detail::jinja {

inline Value on_reals(std::string_view symbol, double a, double b) {
  if (symbol == "+" || symbol == "-") {
    return real(symbol == "+" ? a + b : a - b);
  }
  if (symbol == "*" || symbol == "**") {
    return real(symbol == "*" ? a * b : std::pow(a, b));
  }
  require(b != 0, "division by zero");
  const double towards_zero = std::fmod(a, b);
  const double rest = towards_zero * b < 0 ? towards_zero + b : towards_zero;
  return real(symbol == "/" ? a / b : symbol == "%" ? rest : std::round((a - rest) / b));
}

/// Python's integers have no bound, so one that outgrows ours is an error.
inline Value on_integers(std::string_view symbol, std::int64_t a, std::int64_t b) {
  std::int64_t result = 1;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (symbol == "**") {
    // Past 64 factors, only 0 and ±1 still fit, and then only the exponent's parity counts.
    for (std::int64_t left = b > 64 ? 64 + b % 2 : b; left > 0 && !overflows; --left) {
      overflows = __builtin_mul_overflow(result, a, &result);
    }
  } else if (b == -1) {
    return symbol == "%" ? integer(0) : on_integers("-", 0, a);
  } else {
    require(b != 0, "division by zero");
    const std::int64_t borrow = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
    result = symbol == "%" ? a % b + borrow * b : a / b - borrow;
  }
  require(!overflows, "an integer takes more than 64 bits");
  return integer(result);
}

inline Value repeat(Budget& budget, const Value& value, std::int64_t times) {
  const std::size_t size = value.text().footprint() + value.items().size() * sizeof(Value);
  times = size == 0 ? 0 : std::max<std::int64_t>(times, 0);
  budget.spend(size, times);
  budget.step(times / 4);
  Contents all;
  while (times-- > 0) {
    all.text.add(value.text());
    all.items.insert(all.items.end(), value.items().begin(), value.items().end());
  }
  return make(value.kind, std::move(all));
}

/// Prints one value after the other.
inline Value concatenate(Budget& budget, Value a, const Value& b) {
  // What no one else holds can grow in place, so a chain of + copies each piece once.
  if (!a.is(Kind::string) || a.contents.use_count() > 1) {
    Text copy;
    add_printed(budget, copy, a);
    a = budget.keep(std::move(copy));
  }
  add_printed(budget, a.contents->text, b);
  a.markup = false;
  return a;
}

inline Value calculate(Budget& budget, std::string_view symbol, Value a, const Value& b) {
  if (symbol == "~") {
    return concatenate(budget, std::move(a), b);
  }
  if (symbol == "%" && a.is(Kind::string)) {
    return format_percent(budget, a.text(), b.is(Kind::tuple) ? b.items() : std::vector{b});
  }
  if (a.is_number() && b.is_number()) {
    const bool whole =
        a.is_whole() && b.is_whole() && symbol != "/" && (symbol != "**" || b.whole >= 0);
    return whole ? on_integers(symbol, a.whole, b.whole) : on_reals(symbol, a.number(), b.number());
  }
  if (symbol == "+" && a.is(Kind::string) && b.is(Kind::string)) {
    if (!a.markup && !b.markup) {
      return concatenate(budget, std::move(a), b);
    }
    Value joined = concatenate(budget, escape(budget, a), escape(budget, b));
    joined.markup = true;
    return joined;
  }
  if (symbol == "+" && a.is_array() && a.kind == b.kind) {
    std::vector<Value> items = a.items();
    items.insert(items.end(), b.items().begin(), b.items().end());
    return budget.keep_items(a.kind, std::move(items));
  }
  const Value& repeated = a.is_whole() ? b : a;
  const Value& times = a.is_whole() ? a : b;
  if (symbol == "*" && times.is_whole() && (repeated.is(Kind::string) || repeated.is_array())) {
    return repeat(budget, repeated, times.whole);
  }
  require_defined(a);
  require_defined(b);
  fail("cannot apply ", symbol, " to ", describe(a), " and ", describe(b));
}

}  // namespace cohort::detail::jinja
