// Finds the matches of a tokenizer's string or regular expression, as the tokenizers library does.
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
      const std::string_view shared = in_class ? "sdrntf" : "sSdrntfAz";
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
    require(!differs, "the pattern syntax '",
            repair_utf8(rest.substr(0, std::max<std::size_t>(unit.size(), 4))),
            "' is not supported");
    if (unit == "\\s") {
      result += in_class ? spaces : concat('[', spaces, ']');
    } else if (unit == "\\S") {
      result += concat("[^", spaces, ']');
    } else if (unit == "\\A") {
      result += '^';  // the same to PCRE2, except that a search can turn it off
    } else {
      result += unit;
    }
    at += unit.size();
  }
  return result;
}

class TextMatcher {
 public:
  static TextMatcher of_expression(std::string_view pattern) {
    return TextMatcher(to_pcre2_syntax(pattern));
  }

  static TextMatcher of_string(std::string_view text) {
    std::string pattern;
    for (const char byte : text) {
      const bool ascii = (byte & 0x80) == 0;
      pattern += ascii ? concat("\\x", hex(byte, 2)) : std::string(1, byte);
    }
    return TextMatcher(pattern);
  }

  /// One thread's searches. The matcher must outlive it.
  class Scan {
   public:
    explicit Scan(const TextMatcher& matcher) : search_(matcher.pattern_) {}

    /// Calls `on_stretch(begin, end, matched)` for each match in `text`, which is valid UTF-8, and
    /// for what lies between. Only a match can be empty. \A matches only if `opens`.
    template <class OnStretch>
    void operator()(std::string_view text, bool opens, OnStretch on_stretch) {
      std::size_t done = 0;
      bool after_match = false;
      for (std::size_t from = 0; search_.find(text, from, opens ? 0 : PCRE2_NOTBOL);) {
        const std::size_t begin = search_.begin();
        const std::size_t end = search_.end();
        if (begin > done) {
          on_stretch(done, begin, false);
        }
        if (end > done || !after_match) {  // An empty match does not count just after another.
          on_stretch(begin, end, true);
        }
        done = end;
        after_match = true;
        if (end == text.size()) {
          break;
        }
        from = end > begin ? end : end + character_at(text, end).size;
      }
      if (const auto cause = search_.failure()) {
        fail("the tokenizer's pattern cannot search this text: ", *cause);
      }
      if (done < text.size()) {
        on_stretch(done, text.size(), false);
      }
    }

   private:
    Pattern::Search search_;
  };

 private:
  explicit TextMatcher(std::string_view pattern) : pattern_(pattern, "the pattern") {
    pattern_.compile_to_machine_code();
  }

  Pattern pattern_;
};

}  // namespace cohort::detail
