// Fills in the advantages of experiences, with any estimator.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "cohort/advantage/group.hpp"
#include "cohort/advantage/token.hpp"
#include "cohort/experience/batch.hpp"
#include "cohort/experience/group.hpp"

namespace cohort {

/// Works on whole experiences, for an estimator that needs their steps, info or metrics.
template <class E, class B>
concept ExperienceEstimator = requires(const E& estimator, B& backend,
                                       std::vector<Experience>& rows) {
  { estimator.assign(backend, rows) } -> std::same_as<AdvantageStats>;
};

template <class E, class B>
concept Estimator = GroupEstimator<E> || TokenEstimator<E, B> || ExperienceEstimator<E, B>;

namespace detail {

/// A number for each row that has one. Placeholders have none.
using Scores = std::vector<std::optional<double>>;

/// Gives `value` to each token that the policy chose, and 0 to the others.
inline void set_advantage(Experience& row, Index index, double value) {
  require(std::abs(value) <= std::numeric_limits<float>::max(), "row ", index,
          ": advantages would be ", value, ", which a float cannot hold; scale the rewards down");
  row.advantages.assign(static_cast<std::size_t>(row.response_length()), 0);
  for (Index t = 0; t < row.response_length() && !row.placeholder; ++t) {
    row.advantages[t] = row.acted(t) ? static_cast<float>(value) : 0;
  }
}

/// Stores one advantage for each row. A real row without one leaves the loss, and is counted.
inline AdvantageStats store_advantages(std::vector<Experience>& rows, const Scores& values,
                                       AdvantageStats stats) {
  stats.rows = 0;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    if (!rows[i].placeholder && values[i]) {
      ++stats.rows;
    } else if (!rows[i].placeholder) {
      ++stats.missing_rewards;
      mask_out(rows[i]);
    }
    set_advantage(rows[i], i, values[i].value_or(0));
  }
  return stats;
}

/// Replaces each score by its advantage within its group.
template <GroupEstimator E>
AdvantageStats compare_within(const E& estimator, const std::vector<std::vector<Index>>& groups,
                              const std::vector<Experience>& rows, Scores& scores) {
  std::vector<Outcome> outcomes;
  for (Index g = 0; g < std::ssize(groups); ++g) {
    for (const Index i : groups[g]) {
      if (const auto& score = scores[i]) {
        outcomes.push_back({g, i, *score, trained_tokens(rows[i])});
      }
    }
  }
  std::vector<double> out(rows.size());
  const AdvantageStats stats = estimate_groups(estimator, outcomes, true, view(out));
  for (const Outcome& outcome : outcomes) {
    scores[outcome.row] = out[outcome.row];
  }
  return stats;
}

template <GroupEstimator E>
AdvantageStats compare_within_tasks(const E& estimator, const std::vector<Experience>& rows,
                                    Scores& scores) {
  return compare_within(estimator, group(rows, GroupBy::task), rows, scores);
}

inline Scores real_rewards(const std::vector<Experience>& rows) {
  Scores rewards;
  rewards.reserve(rows.size());
  for (const Experience& row : rows) {
    rewards.push_back(row.placeholder ? std::nullopt : total_reward(row));
  }
  return rewards;
}

template <Backend B, class E>
AdvantageStats assign_per_token(B& backend, const E& estimator, std::vector<Experience>& rows) {
  bool needs_reward = true;
  if constexpr (requires { E::kNeedsReward; }) {
    needs_reward = E::kNeedsReward;
  }
  AdvantageStats stats;
  for (Experience& row : rows) {
    if (!row.placeholder && needs_reward && !total_reward(row)) {
      ++stats.missing_rewards;
      mask_out(row);
    } else if (!row.placeholder) {
      ++stats.rows;
    }
    row.advantages.clear();
    row.returns.clear();
  }
  const Batch<double> batch = make_batch<double>(backend, rows);
  const std::vector<double> zeros(static_cast<std::size_t>(batch.response_tokens()));
  Buffer<double> advantages = upload(backend, zeros);
  Buffer<double> returns = upload(backend, zeros);
  if (std::any_of(rows.begin(), rows.end(), takes_part)) {
    estimator(backend, view(batch), view(advantages), view(returns));
  }
  scatter(backend, view(advantages), rows, &Experience::advantages);
  scatter(backend, view(returns), rows, &Experience::returns);
  check(rows);  // a float may not hold what a double did
  return stats;
}

}  // namespace detail

/// Fills `advantages` in every row, with 0 where the policy did not act and in placeholders. A
/// group is the rows of one batch and task. A real row without a reward leaves the statistics, and
/// its action mask is cleared so that it leaves the loss too. A token estimator also fills
/// `returns`.
template <Backend B, Estimator<B> E>
AdvantageStats advantages(B& backend, const E& estimator, std::vector<Experience>& rows) {
  check(rows);
  detail::check_options(estimator);
  if constexpr (ExperienceEstimator<E, B>) {
    return estimator.assign(backend, rows);
  } else if constexpr (GroupEstimator<E>) {
    detail::Scores scores = detail::real_rewards(rows);
    const AdvantageStats stats = detail::compare_within_tasks(estimator, rows, scores);
    return detail::store_advantages(rows, scores, stats);
  } else {
    return detail::assign_per_token(backend, estimator, rows);
  }
}

}  // namespace cohort
