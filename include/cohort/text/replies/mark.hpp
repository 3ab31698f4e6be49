// The patterns of a response template, searched within a budget.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"
#include "cohort/text/pattern.hpp"

namespace cohort::detail {

/// The work that reading one reply may take. PCRE2's own limit starts afresh at each position, so
/// this counts every step of a pattern, and every byte that it passes over.
class ReadingBudget {
 public:
  explicit ReadingBudget(std::size_t reply_bytes)
      : left_(kSteps + kStepsPerByte * static_cast<Index>(reply_bytes)),
        context_(pcre2_match_context_create_8(nullptr), pcre2_match_context_free_8) {
    if (!context_) {
      throw std::bad_alloc();
    }
    pcre2_set_callout_8(context_.get(), on_step, this);
    pcre2_set_heap_limit_8(context_.get(), kHeapKilobytes);
  }
  ReadingBudget(const ReadingBudget&) = delete;
  ReadingBudget& operator=(const ReadingBudget&) = delete;

  void spend(std::size_t steps) {
    left_ -= static_cast<Index>(steps);
    require(left_ >= 0, "the response template takes too many steps to read this reply");
  }

  /// For a search that starts at `from`.
  pcre2_match_context_8* context(std::size_t from) {
    position_ = static_cast<Index>(from);
    return context_.get();
  }

 private:
  static constexpr Index kSteps = 2'000'000;
  static constexpr Index kStepsPerByte = 1000;
  static constexpr std::uint32_t kHeapKilobytes = 64 * 1024;

  static int on_step(pcre2_callout_block_8* step, void* data) {
    ReadingBudget& budget = *static_cast<ReadingBudget*>(data);
    const auto position = static_cast<Index>(step->current_position);
    budget.left_ -= 1 + std::abs(position - budget.position_);
    budget.position_ = position;
    return budget.left_ < 0 ? PCRE2_ERROR_CALLOUT : 0;
  }

  Index left_;
  Index position_ = 0;
  std::unique_ptr<pcre2_match_context_8, void (*)(pcre2_match_context_8*)> context_;
};

/// A regular expression as Python writes it, in which a dot matches any character.
class Mark {
 public:
  struct Match {
    std::size_t begin = 0;
    std::size_t end = 0;
    bool pending = false;  ///< Only more text can tell whether it matches at `begin`, and how far.
    Pattern::Search search;
  };

  Mark(std::string_view source, std::string_view what)
      : pattern_(from_python(source), what, PCRE2_DOTALL | PCRE2_ALT_BSUX | PCRE2_AUTO_CALLOUT) {}

  /// The source of a pattern that matches the longest of `texts`.
  static std::string any_of(std::vector<std::string> texts) {
    std::ranges::sort(texts, std::ranges::greater());  // a text comes before its prefixes
    std::string source;
    for (const std::string& text : texts) {
      source += source.empty() ? "" : "|";
      for (const char letter : text) {
        source += std::string_view(R"(\^$.[]|()?*+{})").find(letter) == source.npos ? "" : "\\";
        source += letter;
      }
    }
    return source;
  }

  /// The first match from `from` on, in valid UTF-8. It lives as long as the mark and the text.
  std::optional<Match> find(std::string_view text, std::size_t from, ReadingBudget& budget,
                            std::uint32_t options = 0) const {
    Pattern::Search search(pattern_);
    const bool found = search.find(text, from, options, budget.context(from));
    budget.spend(1);
    if (const std::optional<std::string> failure = search.failure()) {
      fail("a pattern of the response template gave up on this reply: ", *failure);
    }
    if (!found && !search.partial()) {
      budget.spend((text.size() - from) / kBytesPerStep);
      return std::nullopt;
    }
    const std::size_t begin = std::max(search.begin(), from);
    return Match{begin, std::max(search.end(), begin), !found, std::move(search)};
  }

  bool has_group(const std::string& name) const { return pattern_.group_named(name.c_str()) > 0; }

  std::optional<std::string_view> captured(const Match& match, const std::string& name) const {
    const int group = pattern_.group_named(name.c_str());
    return group > 0 ? match.search.captured(group) : std::nullopt;
  }

 private:
  static constexpr std::size_t kBytesPerStep = 16;  // PCRE2 skips to a first letter without steps

  // Python's \Z is PCRE2's \z. Three things that Python lacks could cut a character in two, or
  // lift the limits.
  static std::string from_python(std::string_view source) {
    require(source.find("(*") == source.npos, "a response template's pattern cannot hold (*");
    std::string pattern(source);
    for (std::size_t at = 0; at + 1 < pattern.size(); ++at) {
      if (pattern[at] == '\\') {
        char& letter = pattern[++at];
        require(letter != 'C' && letter != 'K', "a response template's pattern cannot hold \\",
                letter);
        letter = letter == 'Z' ? 'z' : letter;
      }
    }
    return pattern;
  }

  Pattern pattern_;
};

}  // namespace cohort::detail
