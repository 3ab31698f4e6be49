// The steps of a tokenizer that cut text into words. No merge reaches across two words.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cohort/core/ascii.hpp"
#include "cohort/text/tokenizer/text_matcher.hpp"

namespace cohort::detail {

struct WordList {
  std::vector<std::string_view> words{};  ///< None is empty.
  bool opens = true;        ///< The first word does not go on with text that was encoded earlier.
  bool first = true;        ///< The first word starts the whole text.
  std::string rewritten{};  ///< What the words point into, once a step has changed them.
};

/// What becomes of the matches of a `SplitWords`.
enum class SplitBehavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

struct SplitWords {
  TextMatcher matcher;
  SplitBehavior behavior = SplitBehavior::isolated;
  bool invert = false;  ///< The behaviour applies to the text between the matches instead.

  void operator()(WordList& list) const {
    TextMatcher::Scan scan(matcher);
    std::vector<std::string_view> words;
    for (const std::string_view text : list.words) {
      split(scan, text, words);
    }
    if (!words.empty() && words[0].data() != list.words[0].data()) {
      list.opens = true;
      list.first = false;
    }
    list.words = std::move(words);
  }

  void split(TextMatcher::Scan& scan, std::string_view text,
             std::vector<std::string_view>& words) const {
    std::size_t start = 0;
    const auto cut_at = [&](std::size_t end) {
      if (end > start) {
        words.push_back(text.substr(start, end - start));
        start = end;
      }
    };
    bool previous = false;
    scan(text, true, [&](std::size_t begin, std::size_t end, bool matched) {
      const bool delimiter = matched != invert;
      if (!joins(previous, delimiter)) {
        cut_at(begin);
      }
      if (delimiter && behavior == SplitBehavior::removed) {
        start = end;
      }
      previous = delimiter;
    });
    cut_at(text.size());
  }

  /// Whether two neighbouring stretches are one word, given which of them are delimiters.
  bool joins(bool left, bool right) const {
    return (behavior == SplitBehavior::merged_with_previous && !left && right) ||
           (behavior == SplitBehavior::merged_with_next && left && !right) ||
           (behavior == SplitBehavior::contiguous && left == right);
  }
};

/// Which words get a space before them.
enum class PrependScheme { always, first, never };

/// Writes spaces as `mark`, and puts one before a word that starts without.
struct MarkSpaces {
  std::string mark;
  PrependScheme scheme = PrependScheme::always;

  void operator()(WordList& list) const {
    std::string text;
    std::vector<std::size_t> ends;
    for (const std::string_view word : list.words) {
      const bool wanted = scheme == PrependScheme::always
                              ? list.opens || !ends.empty()
                              : scheme == PrependScheme::first && list.first && ends.empty();
      if (wanted && !word.starts_with(' ') && !word.starts_with(mark)) {
        text += mark;
      }
      text += replaced(word, " ", mark);
      ends.push_back(text.size());
    }
    list.rewritten = std::move(text);
    for (std::size_t i = 0, begin = 0; i < ends.size(); begin = ends[i++]) {
      list.words[i] = std::string_view(list.rewritten).substr(begin, ends[i] - begin);
    }
  }
};

/// A file's Metaspace, ByteLevel and Digits are each one or both of these.
using PreTokenizer = std::variant<SplitWords, MarkSpaces>;

inline void apply_pre_tokenizers(const std::vector<PreTokenizer>& steps, WordList& list) {
  for (const PreTokenizer& step : steps) {
    std::visit([&](const auto& cut) { cut(list); }, step);
  }
}

}  // namespace cohort::detail
