// Cuts text into words by one of a tokenizer's regular expressions.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/pattern.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// Tokenizer files are written for the Oniguruma engine. This gives the pattern for PCRE2, and
/// refuses the syntax that the two read differently.
inline std::string to_pcre2_syntax(std::string_view pattern) {
  // PCRE2's own \s also takes U+180E, which is not white space.
  const std::string spaces = R"(\t-\r\x{85}\p{Z})";
  std::string result;
  bool in_class = false;
  for (std::size_t at = 0; at < pattern.size();) {
    const std::string_view rest = pattern.substr(at);
    std::string_view unit = rest.substr(0, rest[0] == '\\' ? 2 : 1);
    bool differs = false;
    if (unit == "\\p" || unit == "\\P") {
      unit = rest.substr(0, std::min(rest.find('}'), rest.size()) + 1);
    } else if (unit.size() == 2) {
      const bool is_letter = (unit[1] | 0x20) >= 'a' && (unit[1] | 0x20) <= 'z';
      const std::string_view shared = in_class ? "sdrntf" : "sSdrntf";
      differs = is_letter && shared.find(unit[1]) == std::string_view::npos;
    } else if (in_class) {
      differs = unit == "[" || rest.starts_with("&&");
      in_class = unit != "]";
    } else {
      differs = unit == "^" || unit == "$" || rest.starts_with("}+") || rest.starts_with("{,") ||
                rest.starts_with("(?m");
      in_class = unit == "[";
    }
    require(!differs, "the pre_tokenizer pattern syntax '", rest.substr(0, 3),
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
