// The day that a template takes for today. It is given, since a clock would not repeat.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/core/ascii.hpp"
#include "cohort/text/jinja/text.hpp"

namespace cohort::detail::jinja {

using Date = std::chrono::year_month_day;

inline constexpr std::string_view kMonths[] = {"January",   "February", "March",    "April",
                                               "May",       "June",     "July",     "August",
                                               "September", "October",  "November", "December"};

/// Reads "2024-07-26" or "26 Jul 2024".
inline std::optional<Date> parse_date(std::string_view text) {
  const bool is_iso = text.size() == 10 && text[4] == '-' && text[7] == '-';
  const std::size_t space = text.find(' ');
  if (!is_iso && (space > 2 || text.size() != space + 9 || text[space + 4] != ' ')) {
    return std::nullopt;
  }
  const Index year = parse_count(is_iso ? text.substr(0, 4) : text.substr(space + 5));
  const Index day = parse_count(is_iso ? text.substr(8) : text.substr(0, space));
  Index month = is_iso ? parse_count(text.substr(5, 2)) : 0;
  for (Index i = 0; i < 12 && !is_iso; ++i) {
    month = kMonths[i].starts_with(text.substr(space + 1, 3)) ? i + 1 : month;
  }
  const Date date =
      std::chrono::year(static_cast<int>(year)) / static_cast<int>(month) / static_cast<int>(day);
  return year > 0 && date.ok() ? std::optional(date) : std::nullopt;
}

/// What strftime writes for one directive at midnight, in English whatever the locale.
inline std::string date_field(const Date& date, char directive, bool padded) {
  constexpr std::string_view kDays[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                        "Thursday", "Friday", "Saturday"};
  const auto two_digits = [&](unsigned number) {
    return concat(padded && number < 10 ? "0" : "", number);
  };
  const std::size_t letters = directive == 'a' || directive == 'b' ? 3 : kNowhere;
  switch (directive) {
    case 'Y':
      return concat(static_cast<int>(date.year()));
    case 'y':
      return two_digits(static_cast<int>(date.year()) % 100);
    case 'm':
      return two_digits(static_cast<unsigned>(date.month()));
    case 'd':
      return two_digits(static_cast<unsigned>(date.day()));
    case 'b':
    case 'B':
      return std::string(kMonths[static_cast<unsigned>(date.month()) - 1].substr(0, letters));
    case 'a':
    case 'A':
      return std::string(kDays[std::chrono::weekday(date).c_encoding()].substr(0, letters));
    case 'H':
    case 'M':
    case 'S':
      return two_digits(0);
    case '%':
      return "%";
    default:
      fail("strftime_now takes only %Y %y %m %d %b %B %a %A %H %M and %S");
  }
}

inline Text format_date(const Date& date, const Text& format) {
  Text out;
  bool in_field = false;
  bool padded = true;
  add_rewritten(out, format, [&](std::string& piece, std::int32_t code) {
    if (!in_field && code != '%') {
      append_character(piece, code);
    } else if (!in_field || code == '-') {
      padded = !in_field;
      in_field = true;
    } else {
      piece += date_field(date, code < 0x80 ? static_cast<char>(code) : '?', padded);
      in_field = false;
    }
  });
  return out;
}

}  // namespace cohort::detail::jinja
