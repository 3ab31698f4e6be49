// Advantages that compare each row's reward with the others of its group.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <utility>
#include <vector>

#include "cohort/core/buffer.hpp"
#include "cohort/experience/moments.hpp"

namespace cohort {

/// The real, rewarded rows of one group, in host memory.
struct Group {
  View<const double> rewards{};
  View<const Index> lengths{};  ///< Each row's trained tokens. Empty if the caller gave none.
  Moments moments{};            ///< Of `rewards`.
  Moments batch{};              ///< Of the rewards of all groups.
};

/// Writes an advantage for each reward. A group of one gets 0 without a call, unless the estimator
/// has a member `keep_lone` that is true. A member `check()` is called first, if there is one.
template <class E>
concept GroupEstimator = requires(const E& estimator, const Group& group, View<double> out) {
  estimator(group, out);
};

/// What an estimator met. The counts of shards add up.
struct AdvantageStats {
  Index rows = 0;             ///< Real rows that got an advantage.
  Index missing_rewards = 0;  ///< Real rows that were left out, for want of a reward.
  Index groups = 0;
  Index lone_groups = 0;     ///< Groups of one.
  Index uniform_groups = 0;  ///< Larger groups whose rewards are all equal.

  AdvantageStats& operator+=(const AdvantageStats& other) {
    rows += other.rows;
    missing_rewards += other.missing_rewards;
    groups += other.groups;
    lone_groups += other.lone_groups;
    uniform_groups += other.uniform_groups;
    return *this;
  }

  bool operator==(const AdvantageStats&) const = default;
};

/// Further facts about rows, in the backend's memory. Each is empty, or has a value for each row.
struct RowFacts {
  View<const std::uint8_t> placeholders{};  ///< Not 0 for a placeholder.
  View<const std::uint8_t> missing{};       ///< Not 0 for a real row without a reward.
  View<const Index> lengths{};              ///< Trained tokens, for `Opo`.
};

namespace detail {

/// A real row with a reward.
struct Outcome {
  Index group;
  Index row;
  double reward;
  Index length;
};

/// Sets `out[row]` for each outcome. They come in row order, and keep it within a group.
template <GroupEstimator E>
AdvantageStats estimate_groups(const E& estimator, std::vector<Outcome> outcomes, bool has_lengths,
                               View<double> out) {
  check_options(estimator);
  bool keep_lone = false;
  if constexpr (requires { estimator.keep_lone; }) {
    keep_lone = estimator.keep_lone;
  }
  const auto place = [](const Outcome& one) { return std::pair(one.group, one.row); };
  if (!std::ranges::is_sorted(outcomes, {}, place)) {
    std::ranges::sort(outcomes, {}, place);
  }
  const Index count = std::ssize(outcomes);
  std::vector<double> rewards(outcomes.size());
  std::vector<Index> lengths(outcomes.size());
  for (Index i = 0; i < count; ++i) {
    rewards[i] = outcomes[i].reward;
    lengths[i] = outcomes[i].length;
  }

  AdvantageStats stats{.rows = count};
  std::vector<double> sorted(outcomes.size());
  Group group{.batch = moments(view(rewards))};
  for (Index first = 0, size = 0; first < count; first += size) {
    for (size = 1; first + size < count && outcomes[first + size].group == outcomes[first].group;) {
      ++size;
    }
    group.rewards = view(rewards).slice(first, size);
    group.lengths = view(lengths).slice(first, has_lengths ? size : 0);
    group.moments = moments(group.rewards);
    require(std::isfinite(group.moments.squares), "row ", outcomes[first].row,
            ": the reward values of its group are too far apart to square; scale them down");
    if (size > 1 || keep_lone) {
      estimator(group, view(sorted).slice(first, size));
    }
    ++stats.groups;
    stats.lone_groups += size == 1 ? 1 : 0;
    stats.uniform_groups += size > 1 && group.moments.squares == 0 ? 1 : 0;
  }
  for (Index i = 0; i < count; ++i) {
    out[outcomes[i].row] = sorted[i];
  }
  return stats;
}

}  // namespace detail

/// One advantage for each row, from `rewards` [rows] and `group_ids` [rows] into `out` [rows], all
/// in the backend's memory. Groups have any size and order. Placeholders and rows without a reward
/// get 0 and change nothing else. The sums are taken on the host, in double, and are deterministic.
template <Backend B, GroupEstimator E, class Reward, std::integral Id, std::floating_point T>
AdvantageStats advantages(B& backend, const E& estimator, View<Reward> rewards, View<Id> group_ids,
                          View<T> out, const RowFacts& facts = {}) {
  const Index rows = rewards.size();
  const auto check_rows = [&](const char* field, Index size, bool optional) {
    require(size == rows || (optional && size == 0), "advantages: ", field, " has ", size,
            " values, but rewards has ", rows);
  };
  check_rows("group_ids", group_ids.size(), false);
  check_rows("out", out.size(), false);
  check_rows("placeholders", facts.placeholders.size(), true);
  check_rows("missing", facts.missing.size(), true);
  check_rows("lengths", facts.lengths.size(), true);

  const auto reward = download(backend, rewards);
  const auto id = download(backend, group_ids);
  const auto placeholder = download(backend, facts.placeholders);
  const auto missing = download(backend, facts.missing);
  const auto length = download(backend, facts.lengths);
  std::vector<detail::Outcome> outcomes;
  outcomes.reserve(reward.size());
  Index missing_rewards = 0;
  for (Index row = 0; row < rows; ++row) {
    if (!placeholder.empty() && placeholder[row] != 0) {
      continue;
    }
    if (!missing.empty() && missing[row] != 0) {
      ++missing_rewards;
      continue;
    }
    const auto value = static_cast<double>(reward[row]);
    require(std::isfinite(value), "row ", row, ": reward is ", value,
            "; flag a reward that is not known in RowFacts::missing");
    outcomes.push_back({static_cast<Index>(id[row]), row, value, length.empty() ? 0 : length[row]});
  }

  std::vector<double> exact(reward.size());
  AdvantageStats stats =
      detail::estimate_groups(estimator, std::move(outcomes), !length.empty(), view(exact));
  stats.missing_rewards = missing_rewards;
  const std::vector<T> rounded(exact.begin(), exact.end());
  cohort::copy(backend, out, view(rounded), Direction::to_backend);
  return stats;
}

}  // namespace cohort
