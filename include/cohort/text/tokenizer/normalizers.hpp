// The steps of a tokenizer that rewrite text before it is cut into words.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cohort/text/tokenizer/text_matcher.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// The text between two added tokens.
struct Passage {
  std::string text{};
  /// For each byte, whether it may not be part of a special token. Empty if no later step asks.
  std::vector<bool> plain{};
  bool opens = true;  ///< It does not go on with text that was encoded earlier.
  bool first = true;  ///< It starts with the first character of the whole text.
};

/// NFC and its kin.
struct NormalizeUnicode {
  NormalForm form;

  void operator()(Passage& passage) const {
    const std::string_view text = passage.text;
    if (passage.plain.empty()) {
      passage.text = to_normal_form(text, form);
      return;
    }
    // Runs of one mark are normalised apart, so that the marks can follow them.
    std::string normal;
    std::vector<bool> plain;
    for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
      while (end < text.size() &&
             (passage.plain[end] == passage.plain[begin] || joins_previous(text, end))) {
        end += character_at(text, end).size;
      }
      normal += to_normal_form(text.substr(begin, end - begin), form);
      plain.resize(normal.size(), passage.plain[begin]);
    }
    passage.text = std::move(normal);
    passage.plain = std::move(plain);
  }

  /// Only marks, and the vowels and last consonants of Hangul, compose or move to the left.
  bool joins_previous(std::string_view text, std::size_t at) const {
    const auto code = decompose(text.substr(at, character_at(text, at).size), form)[0];
    return utf8proc_category_string(code)[0] == 'M' || (code >= 0x1161 && code <= 0x11C2);
  }
};

struct PrependText {
  std::string prefix;

  void operator()(Passage& passage) const {
    if (passage.opens) {
      passage.text.insert(0, prefix);
      passage.plain.insert(passage.plain.begin(), passage.plain.empty() ? 0 : prefix.size(), false);
    }
  }
};

struct ReplaceText {
  TextMatcher matcher;
  std::string content;

  void operator()(Passage& passage) const {
    const std::string_view text = passage.text;
    Passage result{.opens = passage.opens, .first = passage.first};
    TextMatcher::Scan scan(matcher);
    scan(text, passage.opens, [&](std::size_t begin, std::size_t end, bool matched) {
      result.text += matched ? content : text.substr(begin, end - begin);
      if (matched && begin == 0 && end > 0) {
        // The library traces a replacement back to the last character that it replaces.
        result.first = result.first && !content.empty() && end == character_at(text, 0).size;
      }
      if (passage.plain.empty()) {
        return;
      }
      const auto from = passage.plain.begin() + static_cast<std::ptrdiff_t>(begin);
      const auto to = passage.plain.begin() + static_cast<std::ptrdiff_t>(end);
      if (matched) {
        result.plain.resize(result.text.size(), std::find(from, to, true) != to);
      } else {
        result.plain.insert(result.plain.end(), from, to);
      }
    });
    passage = std::move(result);
  }
};

using Normalizer = std::variant<NormalizeUnicode, PrependText, ReplaceText>;

/// An empty passage stays empty.
inline void apply_normalizers(const std::vector<Normalizer>& steps, Passage& passage) {
  for (const Normalizer& step : steps) {
    if (!passage.text.empty()) {
      std::visit([&](const auto& normalize) { normalize(passage); }, step);
    }
  }
}

}  // namespace cohort::detail
