// The tests that follow `is`.
#pragma once

#include <cstddef>
#include <string_view>

#include "cohort/text/jinja/arithmetic.hpp"
#include "cohort/text/jinja/builtin.hpp"
#include "cohort/text/jinja/sequences.hpp"

namespace cohort::detail::jinja {

template <Kind... kKinds>
Value is_one_of(Call& call) {
  return boolean((call.self.is(kKinds) || ...));
}

inline Value compares(Call& call, std::string_view symbol) {
  return boolean(compare(call.budget, symbol, call.self, call.at(0)));
}

inline Value leaves_rest(Call& call, const Value& divisor, std::int64_t rest) {
  return boolean(
      equal(call.budget, calculate(call.budget, "%", call.self, divisor), integer(rest)));
}

inline Value is_same(Call& call) {
  const Value other = call.at(0);
  return boolean(call.self.kind == other.kind && call.self.whole == other.whole &&
                 call.self.real == other.real && call.self.contents == other.contents);
}

inline constexpr Builtin kTests[] = {
    {"defined", "", [](Call& call) { return boolean(!call.self.is(Kind::undefined)); }},
    {"undefined", "", is_one_of<Kind::undefined>},
    {"none", "", is_one_of<Kind::none>},
    {"string", "", is_one_of<Kind::string>},
    {"mapping", "", is_one_of<Kind::dict>},
    {"boolean", "", is_one_of<Kind::boolean>},
    {"integer", "", is_one_of<Kind::integer>},
    {"float", "", is_one_of<Kind::real>},
    {"number", "", is_one_of<Kind::boolean, Kind::integer, Kind::real>},
    {"sequence", "", is_one_of<Kind::undefined, Kind::string, Kind::list, Kind::tuple, Kind::dict>},
    {"callable", "", is_one_of<Kind::undefined, Kind::macro, Kind::function>},
    {"iterable", "", [](Call& call) { return boolean(is_iterable(call.self)); }},
    {"true", "",
     [](Call& call) { return boolean(call.self.is(Kind::boolean) && is_true(call.self)); }},
    {"false", "",
     [](Call& call) { return boolean(call.self.is(Kind::boolean) && !is_true(call.self)); }},
    {"sameas", "other", is_same},
    {"even", "", [](Call& call) { return leaves_rest(call, integer(2), 0); }},
    {"odd", "", [](Call& call) { return leaves_rest(call, integer(2), 1); }},
    {"divisibleby", "num", [](Call& call) { return leaves_rest(call, call.at(0), 0); }},
    {"in", "seq", [](Call& call) { return compares(call, "in"); }},
};

inline bool passes_test(std::string_view name, Call& call) {
  // A symbol, and its other names.
  constexpr std::string_view kComparisons[][3] = {{"==", "eq", "equalto"},    {"!=", "ne", "ne"},
                                                  {"<", "lt", "lessthan"},    {"<=", "le", "le"},
                                                  {">", "gt", "greaterthan"}, {">=", "ge", "ge"}};
  for (const auto& names : kComparisons) {
    if (name == names[0] || name == names[1] || name == names[2]) {
      require(call.given.size() == 1, "the test '", name, "' takes one argument");
      return is_true(compares(call, names[0]));
    }
  }
  return is_true(call_builtin(kTests, "test", name, call));
}

}  // namespace cohort::detail::jinja
