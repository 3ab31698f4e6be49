// What spreadsheets, databases and data frames write in a cell that has no value.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "cohort/core/ascii.hpp"
#include "cohort/text/full_width.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// #DIV/0!, #NAME? and their kin in any language, LibreOffice's Err:502, or the ##### of a column
/// that is too narrow.
inline bool is_spreadsheet_error(std::string_view text) {
  if (text.starts_with("Err:")) {
    return text.size() == 7 && text.find_first_not_of("0123456789", 4) == text.npos;
  }
  const bool named = (text.ends_with('!') || text.ends_with('?')) && text.find(' ') == text.npos;
  return text.size() > 2 && text[0] == '#' && (named || text.find_first_not_of('#') == text.npos);
}

/// Whether a row's answer only stands in for one. Case counts where another spelling is a real
/// answer: "none", "Na" and "Nan" are, and so are "undefined" and "unknown".
inline bool is_placeholder(std::string_view answer) {
  static constexpr std::string_view kAsWritten[] = {"",    "None", "NA",   "na",  "nan", "NaN",
                                                    "NAN", "-nan", "-NaN", "NaT", "\\N"};
  static constexpr std::string_view kInAnyCase[] = {
      "n/a",           "n/a.",   "n.a.",    "n.a",      "<na>",     "null",
      "(null)",        "<null>", "<nil>",   "(blank)",  "tbd",      "todo",
      "not available", "#n/a",   "#na",     "#n/a n/a", "#div/0",   "#error",
      "#getting_data", "1.#ind", "-1.#ind", "1.#qnan",  "-1.#qnan", "[object object]"};
  const std::string narrow = narrowed(answer);
  std::string_view text = trim(narrow, is_space);
  if (text.size() > 1 && text.starts_with('"') && text.ends_with('"')) {
    text = text.substr(1, text.size() - 2);
  }
  return is_spreadsheet_error(text) || std::ranges::count(kAsWritten, text) > 0 ||
         std::ranges::count(kInAnyCase, lower_ascii(text)) > 0;
}

}  // namespace cohort::detail
