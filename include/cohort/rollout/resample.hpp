// Replaces groups that teach nothing with fresh ones (DAPO's dynamic sampling, Yu et al., 2025).
#pragma once

#include <algorithm>
#include <vector>

#include "cohort/rollout/episode.hpp"

namespace cohort {

struct Resampled {
  std::vector<Episode> played{};  ///< every episode, for honest metrics
  std::vector<Episode> kept{};    ///< those to train on
  Index rounds = 0;
};

/// Calls `play()`, which gives the episodes of some new tasks under a new batch id, until `groups`
/// groups have rewards that differ, or `extra_rounds` further calls are spent. It keeps every group
/// with a difference. With no extra rounds, it keeps all.
template <class Play>
Resampled resample(const Play& play, Index groups, Index extra_rounds) {
  Resampled result;
  for (Index found = 0; result.rounds == 0 || (found < groups && result.rounds <= extra_rounds);) {
    const std::vector<Episode> episodes = play();
    ++result.rounds;
    auto rewards = detail::rewards_by_group(episodes);
    found += std::ranges::count_if(
        rewards, [](const auto& group) { return detail::rewards_differ(group.second); });
    for (const Episode& episode : episodes) {
      result.played.push_back(episode);
      if (extra_rounds == 0 ||
          detail::rewards_differ(rewards[{episode.id.batch, episode.id.task}])) {
        result.kept.push_back(episode);
      }
    }
  }
  return result;
}

}  // namespace cohort
