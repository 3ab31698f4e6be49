// What an episode yields, and means over many.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/experience/experience.hpp"
#include "cohort/experience/moments.hpp"

namespace cohort {

enum class EpisodeStop : std::uint8_t {
  completed,
  max_turns,
  context,  ///< The context is full, or has no room for what tools or the user answered.
  length,   ///< A reply reached `max_tokens`.
  failed,   ///< A tool, the user or the environment broke or hung.
};

inline std::string_view name_of(EpisodeStop stop) {
  constexpr std::string_view kNames[] = {"completed", "max_turns", "context", "length", "failed"};
  return kNames[static_cast<int>(stop)];
}

/// A stretch of an episode's text, special tokens included.
struct TranscriptPiece {
  std::string text{};
  bool trained = false;

  bool operator==(const TranscriptPiece&) const = default;
};

struct Episode {
  ExperienceId id{};  ///< Its task is the index of its group of environments.

  /// One, or one for each reply, each with the episode's reward. None if there was no reply.
  std::vector<Experience> experiences{};

  std::vector<TranscriptPiece> transcript{};
  std::string response{};           ///< The last turn, as `History::replies` has it.
  std::optional<double> reward{};   ///< The outcome plus the rewards of the turns.
  std::optional<double> outcome{};  ///< The grade alone.
  std::string failure{};            ///< Why it has no reward, if it has none.
  EpisodeStop stop = EpisodeStop::completed;
  Index turns = 0;
  Index tool_calls = 0;   ///< Malformed ones included.
  Index tool_errors = 0;  ///< The calls that were answered with an error.
  Index sampled_tokens = 0;
  std::map<std::string, double> parts{};  ///< Of its rewards, summed over the turns.

  // The Trainer sets these.
  std::string source{};               ///< Where its row stands in the data.
  std::optional<double> advantage{};  ///< The mean over its tokens, if it reached the update.

  bool truncated() const { return stop == EpisodeStop::context || stop == EpisodeStop::length; }

  bool operator==(const Episode&) const = default;
};

/// The experiences of all the episodes, in their order.
inline std::vector<Experience> experiences_of(const std::vector<Episode>& episodes) {
  std::vector<Experience> rows;
  for (const Episode& episode : episodes) {
    rows.insert(rows.end(), episode.experiences.begin(), episode.experiences.end());
  }
  return rows;
}

/// Means over episodes. Those without a reward stay out of the reward's mean, and are counted.
struct EpisodeStats {
  Index count = 0;
  Index missing_rewards = 0;
  std::optional<double> reward_mean{};
  double response_length_mean = 0;  ///< Sampled tokens, over all of an episode's turns.
  double truncated_fraction = 0;
  double turns_mean = 0;
  double tool_calls_mean = 0;
  double tool_errors_mean = 0;
  Index groups = 0;          ///< Of two or more episodes with rewards, in one batch and task.
  Index uniform_groups = 0;  ///< Those of them whose rewards are all equal.
  std::optional<double> reward_std{};  ///< The sample deviation over all episodes, as in TRL.

  /// Each named reward and part, over the episodes that have it.
  std::map<std::string, Moments> parts{};
};

namespace detail {

/// The rewards of each batch and task.
inline auto rewards_by_group(const std::vector<Episode>& episodes) {
  std::map<std::pair<Label, Label>, std::multiset<double>> groups;
  for (const Episode& episode : episodes) {
    if (episode.reward) {
      groups[{episode.id.batch, episode.id.task}].insert(*episode.reward);
    }
  }
  return groups;
}

inline bool rewards_differ(const std::multiset<double>& rewards) {
  return !rewards.empty() && *rewards.begin() != *rewards.rbegin();
}

}  // namespace detail

inline EpisodeStats summarize(const std::vector<Episode>& episodes) {
  const auto mean = [&](const auto& value_of) {
    double sum = 0;
    for (const Episode& episode : episodes) {
      sum += static_cast<double>(std::invoke(value_of, episode));
    }
    return episodes.empty() ? 0 : sum / static_cast<double>(episodes.size());
  };
  EpisodeStats stats{.count = std::ssize(episodes),
                     .response_length_mean = mean(&Episode::sampled_tokens),
                     .truncated_fraction = mean(&Episode::truncated),
                     .turns_mean = mean(&Episode::turns),
                     .tool_calls_mean = mean(&Episode::tool_calls),
                     .tool_errors_mean = mean(&Episode::tool_errors)};
  double rewards = 0;
  Moments spread;
  for (const Episode& episode : episodes) {
    stats.missing_rewards += episode.reward ? 0 : 1;
    rewards += episode.reward.value_or(0);
    spread += {episode.reward ? 1 : 0, episode.reward.value_or(0)};
    for (const auto& [name, value] : episode.parts) {
      stats.parts[name] += {1, value};
    }
  }
  if (stats.count > stats.missing_rewards) {
    stats.reward_mean = rewards / static_cast<double>(stats.count - stats.missing_rewards);
    stats.reward_std = spread.deviation();
  }
  for (const auto& [id, rewards] : detail::rewards_by_group(episodes)) {
    stats.groups += rewards.size() > 1 ? 1 : 0;
    stats.uniform_groups += rewards.size() > 1 && !detail::rewards_differ(rewards) ? 1 : 0;
  }
  return stats;
}

}  // namespace cohort
