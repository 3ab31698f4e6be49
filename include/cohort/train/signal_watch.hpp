// Says in plain words when a run has nothing to learn from.
#pragma once

#include <string>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"
#include "cohort/rollout/episode.hpp"
#include "cohort/train/report/markup.hpp"

namespace cohort {

/// Warns of a step that lacks most of its rewards, and of `patience` steps in a row in which every
/// group's rewards are equal, or most replies are truncated. Each warning comes once.
class SignalWatch {
 public:
  explicit SignalWatch(Index patience = 3) : patience_(patience) {
    detail::check_at_least("patience", patience, 1);
  }

  /// The warnings that this step brings.
  std::vector<std::string> observe(const EpisodeStats& step) {
    std::vector<std::string> warnings;
    const std::string lately =
        patience_ == 1 ? "In this step" : concat("For ", patience_, " steps");
    if (missing_.starts(2 * step.missing_rewards > step.count, 1)) {
      warnings.push_back(concat(
          step.missing_rewards, " of ", step.count,
          " replies got no reward, and so teach nothing. A reward or a tool is failing: check that "
          "it runs, that it answers in time, and that the rows have the fields it needs."));
    }
    if (truncated_.starts(step.truncated_fraction > 0.5, patience_)) {
      warnings.push_back(concat(
          lately, ", most replies (now ", detail::rounded(100 * step.truncated_fraction, 3),
          "%) were cut off at the length limit, so the reward sees unfinished answers. Raise "
          "max_tokens, or ask for shorter replies in the prompt."));
    }
    if (uniform_.starts(step.reward_mean && step.groups > 0 && step.uniform_groups >= step.groups,
                        patience_)) {
      warnings.push_back(concat(lately, ", all replies to a problem got the same reward (mean ",
                                detail::rounded(step.reward_mean.value_or(0), 3),
                                "), so none is better than another and nothing is learned. ",
                                remedy(step)));
    }
    return warnings;
  }

 private:
  struct Streak {
    Index length = 0;
    bool told = false;

    bool starts(bool holds, Index needed) {
      length = holds ? length + 1 : 0;
      const bool now = !told && length >= needed;
      told = told || now;
      return now;
    }
  };

  static const char* remedy(const EpisodeStats& step) {
    if (step.reward_mean <= 0.0) {
      return "Read a transcript to check the reward; then try easier problems, partial credit, a "
             "larger group_size, or a supervised warm-up.";
    }
    return "If the model already solves them, use harder problems; otherwise raise temperature or "
           "group_size, or use a finer reward.";
  }

  Index patience_;
  Streak missing_;
  Streak truncated_;
  Streak uniform_;
};

}  // namespace cohort
