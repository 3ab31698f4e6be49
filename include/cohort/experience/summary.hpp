// The metrics of a list of experiences. Placeholders are counted, and enter nothing else.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cohort/experience/experience.hpp"
#include "cohort/experience/moments.hpp"

namespace cohort {

/// The summaries of shards add up.
struct ExperienceStats {
  Index rows = 0;  ///< Real ones.
  Index placeholders = 0;
  Index truncated = 0;
  Moments reward{};  ///< Over the rows that have one.
  Moments prompt_length{};
  Moments response_length{};
  Moments advantage{};  ///< Over trained tokens.
  std::map<std::string, Moments, std::less<>> metrics{};

  ExperienceStats& operator+=(const ExperienceStats& other) {
    rows += other.rows;
    placeholders += other.placeholders;
    truncated += other.truncated;
    reward += other.reward;
    prompt_length += other.prompt_length;
    response_length += other.response_length;
    advantage += other.advantage;
    for (const auto& [name, metric] : other.metrics) {
      metrics[name] += metric;
    }
    return *this;
  }

  bool operator==(const ExperienceStats&) const = default;
};

inline ExperienceStats summarize(const std::vector<Experience>& rows) {
  check(rows);
  ExperienceStats all;
  for (const Experience& row : rows) {
    if (row.placeholder) {
      ++all.placeholders;
      continue;
    }
    ++all.rows;
    all.truncated += row.truncated ? 1 : 0;
    if (const std::optional<double> reward = total_reward(row)) {
      all.reward += {1, *reward};
    }
    all.prompt_length += {1, static_cast<double>(row.prompt_length)};
    all.response_length += {1, static_cast<double>(row.response_length())};
    for (Index t = 0; t < std::ssize(row.advantages); ++t) {
      all.advantage += {row.acted(t) ? 1 : 0, row.advantages[t]};
    }
    for (const auto& [name, value] : row.metrics) {
      all.metrics[name] += {1, value};
    }
  }
  return all;
}

}  // namespace cohort
