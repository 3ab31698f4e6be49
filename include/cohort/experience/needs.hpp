// What a stage reads in a row beyond what sampling fills, so that a trainer can supply it.
#pragma once

#include <set>
#include <string>

namespace cohort {

/// An operator or an estimator says what it needs with a member `Needs needs() const`.
struct Needs {
  bool old_logprobs = false;        ///< The trainer's own, beside the sampler's.
  bool reference_logprobs = false;  ///< The reference policy's.
  bool teacher_logprobs = false;    ///< A teacher model's.
  bool values = false;              ///< A critic's.

  /// Keys of `metrics`, each for the reward of a greedy episode of the row's task.
  std::set<std::string> greedy_reward_keys{};

  /// Keys of `info`, each for a value that is equal in rows that start in the same state.
  std::set<std::string> state_keys{};

  /// What either needs.
  friend Needs operator|(Needs a, const Needs& b) {
    a.old_logprobs |= b.old_logprobs;
    a.reference_logprobs |= b.reference_logprobs;
    a.teacher_logprobs |= b.teacher_logprobs;
    a.values |= b.values;
    a.greedy_reward_keys.insert(b.greedy_reward_keys.begin(), b.greedy_reward_keys.end());
    a.state_keys.insert(b.state_keys.begin(), b.state_keys.end());
    return a;
  }

  bool operator==(const Needs&) const = default;
};

/// `stage.needs()`, or nothing for a stage without that member.
template <class Stage>
Needs needs_of(const Stage& stage) {
  if constexpr (
      requires { &Stage::needs; } || requires { stage.needs(); }) {
    return stage.needs();  // a member that is not const does not compile, and is not passed over
  } else {
    return {};
  }
}

}  // namespace cohort
