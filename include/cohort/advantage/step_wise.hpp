// Estimators for runs that have one row for each step: step-wise GRPO and GiGPO.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/experience/needs.hpp"

namespace cohort {

/// GRPO over the reward of each run's last step, which is its highest real `step`. Every step of
/// the run gets the result. A run whose last step has no reward is left out.
struct StepWiseGrpo {
  Grpo grpo{};
  bool step_norm = false;  ///< Divides by the run's number of real steps.

  void fields(auto& visit) {
    grpo.fields(visit);
    visit("step_norm", step_norm);
  }

  void check() const { grpo.check(); }

  template <Backend B>
  AdvantageStats assign(B&, std::vector<Experience>& rows) const {
    const std::vector<std::vector<Index>> runs = ordered_runs(rows);
    detail::Scores scores(rows.size());
    for (const std::vector<Index>& run : runs) {
      scores[run.back()] = total_reward(rows[run.back()]);
    }
    const AdvantageStats stats = detail::compare_within_tasks(grpo, rows, scores);
    for (const std::vector<Index>& run : runs) {
      if (const std::optional<double> score = scores[run.back()]) {
        for (const Index i : run) {
          scores[i] = step_norm ? *score / static_cast<double>(run.size()) : *score;
        }
      }
    }
    return detail::store_advantages(rows, scores, stats);
  }
};

/// GiGPO (Feng et al., 2025): A = A_run + omega·A_step. A_run compares the runs of a task by their
/// summed rewards. A_step compares the steps that start in the same state by their discounted
/// rewards to come, and is 0 for a step that is alone in its state or names none.
///
/// Step rewards are under `reward_key`. A run without any has its last step's reward alone.
struct Gigpo {
  Grpo grpo{.scale = Scale::none};
  double omega = 1;
  double gamma = 1;
  std::string state_key = "env_state_hash";  ///< In `info`.
  std::string reward_key = "step_reward";    ///< In `metrics` or `info`.
  bool pool_tasks = false;                   ///< Equal states of different tasks are compared.

  void fields(auto& visit) {
    grpo.fields(visit);
    visit("omega", omega);
    visit("gamma", gamma);
    visit("state_key", state_key);
    visit("reward_key", reward_key);
    visit("pool_tasks", pool_tasks);
  }

  Needs needs() const { return {.state_keys = {state_key}}; }

  void check() const {
    grpo.check();
    detail::check_range("gigpo: gamma", gamma, 0, 1);
    detail::check_finite("gigpo: omega", omega);
  }

  template <Backend B>
  AdvantageStats assign(B&, std::vector<Experience>& rows) const {
    const std::vector<std::vector<Index>> runs = ordered_runs(rows);
    detail::Scores totals(rows.size());
    detail::Scores to_come(rows.size());
    for (const std::vector<Index>& run : runs) {
      const std::vector<double> rewards = step_rewards(rows, run);
      double running = 0;
      for (Index step = std::ssize(rewards) - 1; step >= 0; --step) {
        running = rewards[step] + gamma * running;
        to_come[run[step]] = running;
        totals[run.back()] = totals[run.back()].value_or(0) + rewards[step];
      }
    }
    const AdvantageStats stats = detail::compare_within_tasks(grpo, rows, totals);

    Grpo by_state = grpo;
    by_state.keep_lone = false;
    detail::compare_within(by_state, states(rows), rows, to_come);
    detail::Scores scores(rows.size());
    for (const std::vector<Index>& run : runs) {
      if (const std::optional<double> total = totals[run.back()]) {
        for (const Index i : run) {
          scores[i] = *total + omega * to_come[i].value_or(0);
        }
      }
    }
    return detail::store_advantages(rows, scores, stats);
  }

 private:
  /// One for each step, or none if the run has no reward.
  std::vector<double> step_rewards(const std::vector<Experience>& rows,
                                   const std::vector<Index>& run) const {
    std::vector<double> rewards;
    bool any = false;
    for (const Index i : run) {
      const std::optional<double> reward = detail::finite_number(rows[i], i, reward_key);
      any = any || reward.has_value();
      rewards.push_back(reward.value_or(0));
    }
    if (!any) {
      const std::optional<double> last = total_reward(rows[run.back()]);
      if (!last) {
        return {};
      }
      rewards.back() = *last;
    }
    return rewards;
  }

  /// The real rows by their state. A row that names none is alone.
  std::vector<std::vector<Index>> states(const std::vector<Experience>& rows) const {
    std::vector<std::vector<Index>> groups;
    std::map<std::pair<ExperienceId, std::string>, std::size_t> places;
    for (const Index i : detail::real_rows(rows)) {
      std::size_t place = groups.size();
      const auto state = rows[i].info.find(state_key);
      if (state != rows[i].info.end() && state->second != InfoValue(JsonText{"null"})) {
        const ExperienceId task = detail::group_key(rows[i].id, GroupBy::task);
        const std::pair key(pool_tasks ? ExperienceId{} : task, detail::text_of(state->second));
        place = places.emplace(key, place).first->second;
      }
      groups.resize(std::max(groups.size(), place + 1));
      groups[place].push_back(i);
    }
    return groups;
  }
};

}  // namespace cohort
