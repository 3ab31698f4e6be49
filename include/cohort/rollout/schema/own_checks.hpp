// The keywords of a schema that valijson checks wrongly, or with std::regex, which reads bytes and
// overflows the stack on a long string.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <limits>
#include <string>

#include "cohort/core/ascii.hpp"
#include "cohort/core/spec.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/pattern.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// Takes a string or a number, and passes the kind that it is not meant for.
using ScalarCheck = std::function<bool(const Json&)>;

/// With `has_date`, the text starts with YYYY-MM-DD, and that day must also exist.
inline ScalarCheck pattern_check(const Pattern& pattern, bool has_date = false) {
  return [pattern, has_date](const Json& value) {
    if (!value.is_string()) {
      return true;
    }
    const std::string text = repair_utf8(value.get<std::string>());
    Pattern::Search search(pattern);
    const bool found = search.find(text);
    require(!search.failure(), "a pattern of the schema gave up: ", search.failure().value_or(""));
    const auto part = [&](int at, int size) { return parse_count(text.substr(at, size)); };
    using namespace std::chrono;
    return found && (!has_date || (year(part(0, 4)) / month(part(5, 2)) / day(part(8, 2))).ok());
  };
}

inline ScalarCheck format_check(const std::string& name, const std::string& place) {
  const std::string date = "[0-9]{4}-[0-9]{2}-[0-9]{2}";
  const std::string clock = "([01][0-9]|2[0-3]):[0-5][0-9]";
  const std::string time = clock + R"(:([0-5][0-9]|60)(\.[0-9]+)?(z|[+-])" + clock + ")";
  const auto source = choose<std::string>("format", name,
                                          {{"date", date},
                                           {"time", time},
                                           {"date-time", date + 't' + time},
                                           {"uuid", "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"},
                                           {"email", R"([^\s@]+@[^\s@.]+(\.[^\s@.]+)++)"},
                                           {"uri", R"([a-z][a-z0-9+.-]*:\S*)"}});
  return pattern_check(Pattern(source, place, Pattern::kWholeText | PCRE2_CASELESS),
                       name.starts_with("date"));
}

/// In code points.
inline ScalarCheck length_check(Index least, Index most) {
  return [least, most](const Json& value) {
    if (!value.is_string()) {
      return true;
    }
    const Index length = std::ranges::count_if(value.get_ref<const std::string&>(),
                                               [](char byte) { return (byte & 0xC0) != 0x80; });
    return length >= least && length <= most;
  };
}

/// Within rounding, so that 19.99 is a multiple of 0.01.
inline ScalarCheck multiple_check(double unit) {
  return [unit](const Json& value) {
    const double times = value.is_number() ? value.get<double>() / unit : 0;
    return std::abs(times - std::round(times)) <=
           2 * std::numeric_limits<double>::epsilon() * std::abs(times);
  };
}

}  // namespace cohort::detail
