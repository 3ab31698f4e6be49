// Cuts text into words by one of a tokenizer's regular expressions.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/ascii.hpp"
#include "cohort/core/error.hpp"
#include "cohort/text/pattern.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// Whether `unit` is like \p{L} or \P{Lu}. For a script, such as \p{Han}, PCRE2 also takes the
/// punctuation that goes with it.
inline bool is_general_category(std::string_view unit) {
  return (unit.size() == 5 || unit.size() == 6) && unit[2] == '{' && unit.back() == '}' &&
         std::string_view("CLMNPSZ").find(unit[3]) != std::string_view::npos;
}

/// Whether `rest` opens a group that both engines read alike. They differ on most options.
inline bool opens_shared_group(std::string_view rest) {
  constexpr std::string_view kShared[] = {"(?:", "(?i:", "(?=", "(?!", "(?<", "(?>"};
  return !(rest.starts_with("(?") || rest.starts_with("(*")) ||
         std::ranges::any_of(kShared, [&](auto start) { return rest.starts_with(start); });
}

/// Without regard to case, only Oniguruma folds properties, and takes one letter for two: ß for ss.
inline bool folds_differently(std::string_view rest) {
  constexpr std::string_view kPairs[] = {"\\p", "ss", "st", "ff", "fi", "fl"};
  return (rest[0] & 0x80) != 0 || std::ranges::count(kPairs, lower_ascii(rest.substr(0, 2))) > 0;
}

/// Tokenizer files are written for the Oniguruma engine. This gives the pattern for PCRE2, and
/// refuses the syntax that the two read differently.
inline std::string to_pcre2_syntax(std::string_view pattern) {
  // PCRE2's own \s also takes U+180E, which is not white space.
  const std::string spaces = R"(\t-\r\x{85}\p{Z})";
  std::string result;
  bool in_class = false;
  std::vector<bool> caseless = {pattern.starts_with("(?i)")};  // for each open group
  for (std::size_t at = 0; at < pattern.size();) {
    const std::string_view rest = pattern.substr(at);
    std::string_view unit = rest.substr(0, rest[0] == '\\' ? 2 : 1);
    bool differs = false;
    if (unit == "\\p" || unit == "\\P") {
      unit = rest.substr(0, std::min(rest.find('}'), rest.size()) + 1);
      differs = !is_general_category(unit);
    } else if (unit.size() == 2) {
      const bool is_letter = (unit[1] | 0x20) >= 'a' && (unit[1] | 0x20) <= 'z';
      const std::string_view shared = in_class ? "sdrntf" : "sSdrntf";
      differs = is_letter && shared.find(unit[1]) == std::string_view::npos;
    } else if (in_class) {
      differs = unit == "[" || rest.starts_with("&&");
      in_class = unit != "]";
    } else {
      differs = unit == "^" || unit == "$" || rest.starts_with("}+") || rest.starts_with("{,") ||
                rest.starts_with("[]") || rest.starts_with("[^]");
      in_class = unit == "[";
      if (unit == "{") {  // To Oniguruma, a{2}? is optional and not lazy.
        const std::size_t end = std::min(rest.find_first_not_of("0123456789", 1), rest.size());
        differs = differs || rest.substr(end).starts_with("}?");
      } else if (unit == "(") {
        differs = !opens_shared_group(rest) && !(at == 0 && caseless[0]);
        caseless.push_back(caseless.back() || rest.starts_with("(?i:"));
      } else if (unit == ")" && caseless.size() > 1) {
        caseless.pop_back();
      }
    }
    differs = differs || (caseless.back() && folds_differently(rest));
    require(!differs, "the pre_tokenizer pattern syntax '",
            repair_utf8(rest.substr(0, std::max<std::size_t>(unit.size(), 4))),
            "' is not supported");
    if (unit == "\\s") {
      result += in_class ? spaces : concat('[', spaces, ']');
    } else if (unit == "\\S") {
      result += concat("[^", spaces, ']');
    } else {
      result += unit;
    }
    at += unit.size();
  }
  return result;
}

class Splitter {
 public:
  explicit Splitter(std::string_view pattern)
      : pattern_(to_pcre2_syntax(pattern), "the pre_tokenizer pattern") {
    pattern_.compile_to_machine_code();
  }

  /// Cuts each piece, which is valid UTF-8, into its matches and the text between them.
  std::vector<std::string_view> split(const std::vector<std::string_view>& pieces) const {
    Pattern::Search search(pattern_);
    std::vector<std::string_view> words;
    for (const std::string_view piece : pieces) {
      std::size_t done = 0;
      const auto cut_at = [&](std::size_t end) {
        if (end > done) {
          words.push_back(piece.substr(done, end - done));
          done = end;
        }
      };
      for (std::size_t from = 0; from < piece.size() && search.find(piece, from);) {
        cut_at(search.begin());
        cut_at(search.end());
        from = search.end() > from ? search.end() : from + character_at(piece, from).size;
      }
      if (const auto cause = search.failure()) {
        fail("the tokenizer's pattern cannot split this text: ", *cause);
      }
      cut_at(piece.size());
    }
    return words;
  }

 private:
  Pattern pattern_;
};

}  // namespace cohort::detail
