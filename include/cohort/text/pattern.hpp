// A regular expression over UTF-8, by PCRE2.
#pragma once

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/core/error.hpp"

namespace cohort::detail {

/// Copies share the compiled form, and any number of threads may search with it.
class Pattern {
 public:
  static constexpr std::uint32_t kWholeText = PCRE2_ANCHORED | PCRE2_ENDANCHORED;

  /// Errors start with `what`, which names the pattern.
  Pattern(std::string_view source, std::string_view what, std::uint32_t options = 0) {
    int status = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile_8(bytes_of(source), source.size(), PCRE2_UTF | PCRE2_UCP | options,
                                &status, &offset, nullptr),
                pcre2_code_free_8);
    if (!code_) {
      fail(what, " is wrong at byte ", offset,
           ", and so not a regular expression: ", describe(status));
    }
  }

  /// Where there is no JIT, PCRE2's interpreter finds the same matches.
  void compile_to_machine_code() { pcre2_jit_compile_8(code_.get(), PCRE2_JIT_COMPLETE); }

  /// The number of a named group, or one below 0 if there is none.
  int group_named(const char* name) const {
    return pcre2_substring_number_from_name_8(code_.get(), bytes_of(name));
  }

  /// One thread's searches. The pattern must outlive it.
  class Search {
   public:
    explicit Search(const Pattern& pattern)
        : code_(pattern.code_.get()),
          match_(pcre2_match_data_create_from_pattern_8(code_, nullptr), pcre2_match_data_free_8) {
      if (!match_) {
        throw std::bad_alloc();
      }
    }

    /// Whether there is a match from `start` on. `text` must be valid UTF-8.
    bool find(std::string_view text, std::size_t start = 0, std::uint32_t options = 0,
              pcre2_match_context_8* context = nullptr) {
      text_ = text;
      status_ = pcre2_match_8(code_, bytes_of(text), text.size(), start,
                              PCRE2_NO_UTF_CHECK | options, match_.get(), context);
      return status_ > 0;
    }

    /// With PCRE2_PARTIAL_HARD, whether more text could give a match that starts at `begin()`.
    bool partial() const { return status_ == PCRE2_ERROR_PARTIAL; }

    /// Why the last search gave up, as it does when it backtracks too much.
    std::optional<std::string> failure() const {
      const bool gave_up = status_ < 0 && status_ != PCRE2_ERROR_NOMATCH && !partial();
      return gave_up ? std::optional(describe(status_)) : std::nullopt;
    }

    /// Where a group of the last match starts and ends. Group 0 is the whole match.
    std::size_t begin(int group = 0) const { return bounds(group)[0]; }
    std::size_t end(int group = 0) const { return bounds(group)[1]; }

    std::optional<std::string_view> captured(int group) const {
      if (status_ <= group || begin(group) == PCRE2_UNSET) {
        return std::nullopt;
      }
      return text_.substr(begin(group), end(group) - begin(group));
    }

   private:
    const PCRE2_SIZE* bounds(int group) const {
      return pcre2_get_ovector_pointer_8(match_.get()) + 2 * static_cast<std::size_t>(group);
    }

    const pcre2_code_8* code_;
    std::unique_ptr<pcre2_match_data_8, void (*)(pcre2_match_data_8*)> match_;
    std::string_view text_;
    int status_ = PCRE2_ERROR_NOMATCH;
  };

 private:
  static PCRE2_SPTR8 bytes_of(std::string_view text) {
    return reinterpret_cast<PCRE2_SPTR8>(text.data());
  }

  static std::string describe(int status) {
    char message[256] = {};
    pcre2_get_error_message_8(status, reinterpret_cast<PCRE2_UCHAR8*>(message), sizeof(message));
    return message;
  }

  std::shared_ptr<pcre2_code_8> code_;
};

}  // namespace cohort::detail
