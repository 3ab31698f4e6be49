// The reward for a reply that matches a regular expression.
#pragma once

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <memory>
#include <new>
#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/text_rewards.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

/// 1 if the PCRE2 pattern matches anywhere in the reply, and otherwise 0. If it has a group
/// (?<answer>…), that of the first match must also equal the row's `answer`, as in
/// ExactMatchReward. A search that backtracks past PCRE2's limit has no reward.
class RegexReward {
 public:
  explicit RegexReward(const std::string& pattern) {
    detail::require(!pattern.empty(), "the regex reward needs a pattern, as in 'regex:^[0-9]+$'");
    int status = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile_8(bytes_of(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP, &status,
                                &offset, nullptr),
                pcre2_code_free_8);
    detail::require(code_ != nullptr, "regex: the pattern '", pattern, "' is wrong at byte ",
                    offset, ": ", describe(status));
    group_ = pcre2_substring_number_from_name_8(code_.get(), bytes_of("answer"));
  }

  RewardResult operator()(const Json& row, std::string_view response) const {
    const std::unique_ptr<pcre2_match_data_8, void (*)(pcre2_match_data_8*)> match(
        pcre2_match_data_create_from_pattern_8(code_.get(), nullptr), pcre2_match_data_free_8);
    if (!match) {
      throw std::bad_alloc();
    }
    const std::string text = detail::repair_utf8(response);
    const int status = pcre2_match_8(code_.get(), bytes_of(text), text.size(), 0,
                                     PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (status < 0 && status != PCRE2_ERROR_NOMATCH) {
      return {.failure = "the regex reward gave up: " + describe(status)};
    }
    if (group_ < 0) {
      return {.value = status > 0 ? 1.0 : 0.0};
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer_8(match.get()) + 2 * Index{group_};
    const bool captured = status > group_ && bounds[0] != PCRE2_UNSET;
    RewardResult result =
        ExactMatchReward{}(row, captured ? text.substr(bounds[0], bounds[1] - bounds[0]) : "");
    if (result.value && !captured) {
      result.value = 0;
    }
    return result;
  }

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
  int group_ = -1;
};

}  // namespace cohort
