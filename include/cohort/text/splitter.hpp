// Cuts text into words by one of a tokenizer's regular expressions.
#pragma once

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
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
  explicit Splitter(std::string_view pattern) {
    const std::string source = to_pcre2_syntax(pattern);
    int status = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile_8(as_bytes(source), source.size(), PCRE2_UTF | PCRE2_UCP, &status,
                                &offset, nullptr));
    if (!code_) {
      fail("the pre_tokenizer pattern is not a regular expression: ", describe(status));
    }
    // Where there is no JIT, PCRE2's interpreter finds the same matches.
    pcre2_jit_compile_8(code_.get(), PCRE2_JIT_COMPLETE);
  }

  /// Cuts each piece, which is valid UTF-8, into its matches and the text between them.
  std::vector<std::string_view> split(const std::vector<std::string_view>& pieces) const {
    const std::unique_ptr<pcre2_match_data_8, Free> match(pcre2_match_data_create_8(1, nullptr));
    if (!match) {
      throw std::bad_alloc();
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer_8(match.get());
    std::vector<std::string_view> words;
    for (const std::string_view piece : pieces) {
      std::size_t done = 0;
      const auto cut_at = [&](std::size_t end) {
        if (end > done) {
          words.push_back(piece.substr(done, end - done));
          done = end;
        }
      };
      for (std::size_t from = 0; from < piece.size();) {
        const int status = pcre2_match_8(code_.get(), as_bytes(piece), piece.size(), from,
                                         PCRE2_NO_UTF_CHECK, match.get(), nullptr);
        if (status == PCRE2_ERROR_NOMATCH) {
          break;
        }
        if (status < 0) {
          fail("the tokenizer's pattern cannot split this text: ", describe(status));
        }
        cut_at(bounds[0]);
        cut_at(bounds[1]);
        from = bounds[1] > from ? bounds[1] : from + character_at(piece, from).size;
      }
      cut_at(piece.size());
    }
    return words;
  }

 private:
  struct Free {
    void operator()(pcre2_code_8* code) const { pcre2_code_free_8(code); }
    void operator()(pcre2_match_data_8* match) const { pcre2_match_data_free_8(match); }
  };

  static PCRE2_SPTR8 as_bytes(std::string_view text) {
    return reinterpret_cast<PCRE2_SPTR8>(text.data());
  }

  static std::string describe(int status) {
    PCRE2_UCHAR8 message[256] = {};
    pcre2_get_error_message_8(status, message, sizeof(message));
    return reinterpret_cast<const char*>(message);
  }

  std::unique_ptr<pcre2_code_8, Free> code_;
};

}  // namespace cohort::detail
