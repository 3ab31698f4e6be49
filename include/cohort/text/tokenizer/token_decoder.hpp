// The steps of a tokenizer that turn the spellings of tokens back into text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/ascii.hpp"
#include "cohort/text/tokenizer/alphabet.hpp"

namespace cohort::detail {

/// A token has the same bytes wherever it stands, which stop strings and streaming rely on. Only
/// the start of a whole text is then stripped.
struct TokenDecoder {
  struct Replacement {
    std::string from;
    std::string to;
  };
  enum class Bytes { as_spelled, byte_level, byte_fallback };

  // The steps for each token, in their order.
  std::vector<Replacement> replacements;
  Bytes bytes = Bytes::as_spelled;

  /// A text's first token loses this from its spelling, before the steps above.
  std::string opening_mark;
  /// A text loses up to `strip_count` of these at its start.
  std::string strip;
  std::size_t strip_count = 0;

  std::string bytes_of(std::string spelling) const {
    for (const Replacement& step : replacements) {
      spelling = replaced(spelling, step.from, step.to);
    }
    if (bytes == Bytes::byte_level) {
      return bytes_of_spelling(spelling).value_or(spelling);
    }
    const auto byte = bytes == Bytes::byte_fallback ? byte_of_name(spelling) : std::nullopt;
    return byte ? std::string(1, static_cast<char>(*byte)) : spelling;
  }

  /// Undoes the replacements, as in "▁the" for " the".
  std::string before_replacements(std::string text) const {
    for (auto step = replacements.rbegin(); step != replacements.rend(); ++step) {
      text = step->to.empty() ? text : replaced(text, step->to, step->from);
    }
    return text;
  }

  void strip_start(std::string& text) const {
    std::string_view rest = text;
    for (std::size_t i = 0; i < strip_count && rest.starts_with(strip); ++i) {
      rest.remove_prefix(strip.size());
    }
    text.erase(0, text.size() - rest.size());
  }
};

}  // namespace cohort::detail
