// Operators that drop rows. They judge real rows alone, and keep the order.
#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/experience/gather.hpp"
#include "cohort/experience/group.hpp"
#include "cohort/experience/moments.hpp"

namespace cohort {

/// Keeps each real row for which `keep(index)` is true. A placeholder leaves with the last real
/// row of its run.
template <class Keep>
void keep_rows(std::vector<Experience>& rows, Keep keep) {
  std::vector<bool> kept(rows.size());
  std::map<ExperienceId, bool> runs;
  for (const Index i : detail::real_rows(rows)) {
    kept[i] = keep(i);
    bool& alive = runs[detail::group_key(rows[i].id, GroupBy::run)];
    alive = alive || kept[i];
  }
  std::vector<Experience> rest;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].placeholder) {
      const auto run = runs.find(detail::group_key(rows[i].id, GroupBy::run));
      kept[i] = run == runs.end() || run->second;
    }
    if (kept[i]) {
      rest.push_back(std::move(rows[i]));
    }
  }
  rows = std::move(rest);
}

namespace detail {

/// Keeps each task whose scores pass `judge`. Rows without a score have no say.
template <class Score, class Judge>
void keep_tasks(std::vector<Experience>& rows, Score score_of, Judge judge) {
  check(rows);
  std::vector<bool> kept(rows.size());
  for (const std::vector<Index>& task : group(rows, GroupBy::task)) {
    std::vector<double> scores;
    for (const Index i : task) {
      if (const std::optional<double> score = score_of(i)) {
        scores.push_back(*score);
      }
    }
    const bool verdict = judge(moments(view(scores)));
    for (const Index i : task) {
      kept[i] = verdict;
    }
  }
  keep_rows(rows, [&](Index i) -> bool { return kept[i]; });
}

}  // namespace detail

/// Keeps the rows whose reward is at least `threshold`. A row without a reward is dropped.
struct RewardFilter {
  double threshold = 0;

  void fields(auto& visit) { visit("threshold", threshold); }

  void operator()(std::vector<Experience>& rows) const {
    check(rows);
    keep_rows(rows, [&](Index i) {
      const std::optional<double> reward = total_reward(rows[i]);
      return reward && *reward >= threshold;
    });
  }
};

/// Drops the rows whose reward is missing, or is not finite and would stop any other stage.
struct InvalidRewardFilter {
  void operator()(std::vector<Experience>& rows) const {
    keep_rows(rows, [&](Index i) {
      const std::optional<double> reward = total_reward(rows[i]);
      return reward && std::isfinite(*reward) && std::isfinite(rows[i].reward.value_or(0));
    });
  }
};

/// Keeps the tasks with two rewards or more whose standard deviation, over n, exceeds `threshold`.
struct VarianceFilter {
  double threshold = 0;

  void fields(auto& visit) { visit("threshold", threshold); }

  void operator()(std::vector<Experience>& rows) const {
    detail::keep_tasks(
        rows, [&](Index i) { return total_reward(rows[i]); },
        [&](const Moments& task) { return task.count > 1 && task.deviation(0) > threshold; });
  }
};

/// DAPO's dynamic sampling (Yu et al., 2025): keeps the tasks with both right and wrong rows. A row
/// is right if the number `key` of its metrics or info, or else its reward, exceeds `threshold`.
struct DapoFilter {
  std::string key = "accuracy";
  double threshold = 0;

  void fields(auto& visit) {
    visit("key", key);
    visit("threshold", threshold);
  }

  void operator()(std::vector<Experience>& rows) const {
    const auto right = [&](Index i) -> std::optional<double> {
      std::optional<double> score = detail::finite_number(rows[i], i, key);
      score = score ? score : total_reward(rows[i]);
      return score ? std::optional<double>(*score > threshold ? 1 : 0) : std::nullopt;
    };
    detail::keep_tasks(rows, right, [](const Moments& task) { return task.squares > 0; });
  }
};

}  // namespace cohort
