// One row of training data, as plain host data.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"
#include "cohort/experience/id.hpp"

namespace cohort {

/// A JSON array, object or null, kept as its text so that it passes through files unchanged.
struct JsonText {
  std::string text{};
  bool operator==(const JsonText&) const = default;
};

/// A user's field with one value for the row.
using InfoValue = std::variant<bool, Index, double, std::string, JsonText>;

/// A user's field with one value for each response token.
using TokenField = std::variant<std::vector<float>, std::vector<double>, std::vector<std::int32_t>,
                                std::vector<std::int64_t>, std::vector<std::uint8_t>>;

/// A preference pair is two rows with one id: the chosen reply, then the rejected one.
enum class Preference : std::uint8_t { none, chosen, rejected };

/// A prompt and a response. Each array after `tokens` is empty, or as long as the response.
struct Experience {
  ExperienceId id{};
  std::vector<Token> tokens{};  ///< The prompt, then the response.
  Index prompt_length = 1;
  std::optional<double> reward{};

  std::vector<float> token_rewards{};       ///< Where present, these replace `reward`.
  std::vector<std::uint8_t> action_mask{};  ///< 1 where the policy acted. Empty: everywhere.
  std::vector<float> logprobs{};            ///< The sampler's.
  std::vector<float> old_logprobs{};        ///< The trainer's before its update, if they differ.
  std::vector<float> reference_logprobs{};  ///< The reference model's, for KL and DPO.
  std::vector<float> teacher_logprobs{};    ///< The teacher's, for distillation.
  std::vector<float> values{};              ///< The critic's, at sampling time.
  std::vector<float> advantages{};
  std::vector<float> returns{};

  Index policy_version = 0;  ///< The version of the weights that sampled the row.
  bool truncated = false;    ///< The response reached a length limit.
  bool placeholder = false;  ///< The row only fills a slot. No stage reads what it holds.
  Preference preference = Preference::none;

  std::map<std::string, InfoValue, std::less<>> info{};
  std::map<std::string, double, std::less<>> metrics{};
  std::map<std::string, TokenField, std::less<>> fields{};

  /// The temperature that sampled the row, at which it is scored and trained. 0 scores as 1.
  std::optional<double> temperature{};

  Index response_length() const { return std::ssize(tokens) - prompt_length; }

  /// Whether the policy chose the response's token at `position`.
  bool acted(Index position) const { return action_mask.empty() || action_mask[position] != 0; }

  bool operator==(const Experience&) const = default;
};

/// How many of the row's tokens enter a loss: those the policy chose, and none of a placeholder.
inline Index trained_tokens(const Experience& row) {
  if (row.placeholder) {
    return 0;
  }
  return row.response_length() - std::count(row.action_mask.begin(), row.action_mask.end(), 0);
}

/// Whether the row enters a loss at all, in its sum or in its denominator.
inline bool takes_part(const Experience& row) {
  return trained_tokens(row) > 0;
}

/// The sum of the token rewards, or else the reward, or else nothing.
inline std::optional<double> total_reward(const Experience& row) {
  if (row.token_rewards.empty()) {
    return row.reward;
  }
  return std::accumulate(row.token_rewards.begin(), row.token_rewards.end(), 0.0);
}

namespace detail {

struct FloatField {
  std::string_view name;
  std::vector<float> Experience::*member;
};

/// Checks, placeholders and files all walk this table, so none of them can miss a field.
inline constexpr std::array<FloatField, 8> kFloatFields{{
    {"token_rewards", &Experience::token_rewards},
    {"logprobs", &Experience::logprobs},
    {"old_logprobs", &Experience::old_logprobs},
    {"reference_logprobs", &Experience::reference_logprobs},
    {"teacher_logprobs", &Experience::teacher_logprobs},
    {"values", &Experience::values},
    {"advantages", &Experience::advantages},
    {"returns", &Experience::returns},
}};

/// The row's own temperature, or else the one that the caller gives. Since 1 is every caller's
/// default, only another value can contradict a row.
inline double scoring_temperature(std::optional<double> own, double given) {
  require(!own || given == 1 || given == 0 || given == *own, "a row was sampled at temperature ",
          own.value_or(1), ", but temperature is ", given,
          "; leave it at 1, and each row has its own");
  return own.value_or(given);
}

/// Takes a row out of the loss, both its sum and its denominator.
inline void mask_out(Experience& row) {
  row.action_mask.assign(static_cast<std::size_t>(row.response_length()), 0);
}

inline void require_field(const std::vector<float>& values, Index index, std::string_view field) {
  require(!values.empty(), "row ", index, ": ", field, " is missing");
}

inline void check_length(const Experience& row, Index index, std::string_view field, Index size) {
  require(size == 0 || size == row.response_length(), "row ", index, ": ", field, " has ", size,
          " values, but the response has ", row.response_length(), " tokens");
}

}  // namespace detail

/// Checks lengths, and that a real row's numbers are finite. Errors call it "row `index`".
inline void check(const Experience& row, Index index) {
  require(!row.tokens.empty(), "row ", index, ": tokens is empty; it needs at least a prompt");
  require(row.prompt_length >= 1 && row.prompt_length <= std::ssize(row.tokens), "row ", index,
          ": prompt_length is ", row.prompt_length, "; it must be from 1 to ", row.tokens.size(),
          ", the number of tokens");
  if (row.placeholder) {
    return;
  }
  for (Index t = 0; t < std::ssize(row.tokens); ++t) {
    require(row.tokens[t] >= 0, "row ", index, ": tokens[", t, "] is ", row.tokens[t],
            "; a token id is 0 or more");
  }
  for (Index t = 0; t < std::ssize(row.action_mask); ++t) {
    require(row.action_mask[t] <= 1, "row ", index, ": action_mask[", t, "] is ",
            row.action_mask[t], "; it must be 0 or 1");
  }
  require(std::isfinite(row.reward.value_or(0)), "row ", index, ": reward is ",
          row.reward.value_or(0), "; leave out a reward that is not known");
  require(std::isfinite(row.temperature.value_or(1)) && row.temperature.value_or(1) >= 0, "row ",
          index, ": temperature is ", row.temperature.value_or(1), "; it must be 0 or more");
  detail::check_length(row, index, "action_mask", std::ssize(row.action_mask));
  for (const auto& [name, member] : detail::kFloatFields) {
    const std::vector<float>& values = row.*member;
    detail::check_length(row, index, name, std::ssize(values));
    const bool read_in_gaps = member == &Experience::token_rewards;
    for (Index t = 0; t < std::ssize(values); ++t) {
      if (!std::isfinite(values[t]) && (read_in_gaps || row.acted(t))) {
        fail("row ", index, ": ", name, "[", t, "] is ", values[t], "; it must be finite");
      }
    }
  }
  for (const auto& [name, field] : row.fields) {
    const auto size = std::visit([](const auto& values) { return std::ssize(values); }, field);
    detail::check_length(row, index, name, size);
  }
}

inline void check(const std::vector<Experience>& rows) {
  for (Index i = 0; i < std::ssize(rows); ++i) {
    check(rows[i], i);
  }
}

}  // namespace cohort
