// The functions that every template has. None of them reads a file or a clock.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "cohort/text/jinja/arithmetic.hpp"
#include "cohort/text/jinja/builtin.hpp"
#include "cohort/text/jinja/date.hpp"
#include "cohort/text/jinja/sequences.hpp"

namespace cohort::detail::jinja {

inline Value range_function(Call& call) {
  constexpr std::size_t kLongest = 100'000;  // as in Jinja's sandbox
  const bool from_zero = call.given.size() == 1;
  const std::int64_t stop = as_integer(call.at(from_zero ? 0 : 1));
  const std::int64_t step = as_integer(call.at(2, integer(1)));
  require(step != 0, "a range cannot have a step of 0");
  std::vector<Value> numbers;
  for (std::int64_t at = from_zero ? 0 : as_integer(call.at(0)); step > 0 ? at < stop : at > stop;
       at = on_integers("+", at, step).whole) {
    require(numbers.size() < kLongest, "a range has more than ", kLongest, " numbers");
    numbers.push_back(integer(at));
  }
  return call.budget.keep_items(Kind::list, std::move(numbers));
}

inline Value dict_function(Call& call) {
  require(call.given.size() <= 1, "dict and namespace take one argument without a name");
  const Value first = call.at(0, list({}));
  require_defined(first);
  Contents members;
  for (const Value& pair :
       first.is(Kind::dict) ? pairs_of(call.budget, first) : items_of(call.budget, first)) {
    const std::vector<Value> both = items_of(call.budget, pair);
    require(both.size() == 2, "a dict is made of pairs");
    set_member(call.budget, members, both[0], both[1]);
  }
  for (std::size_t i = 0; i < call.named.items.size(); ++i) {
    set_member(call.budget, members, call.named.items[i], call.named.values[i]);
  }
  return call.budget.keep(Kind::dict, std::move(members));
}

inline Value raise_function(Call& call) {
  constexpr std::size_t kLongest = 500;
  fail(repair_utf8(to_string(call.budget, call.at(0)).bytes().substr(0, kLongest)));
}

/// A global function's `self` is the text of the date.
inline Value strftime_function(Call& call) {
  const std::optional<Date> date = parse_date(call.self.bytes());
  if (!date) {
    fail("strftime_now needs a date such as 2024-07-26 or 26 Jul 2024, not '", call.self.bytes(),
         "'");
  }
  const Value format = call.at(0);
  call.budget.step(as_text(format).size());
  return call.budget.keep(format_date(*date, format.text()));
}

inline constexpr Builtin kGlobals[] = {
    {"namespace", "*", dict_function},  // which the evaluator then makes one that can change
    {"dict", "*", dict_function},
    {"range", "start stop step", range_function},
    {"raise_exception", "message", raise_function},
    {"strftime_now", "format", strftime_function},
};

}  // namespace cohort::detail::jinja
