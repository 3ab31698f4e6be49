// Chooses a reward by name, for flags and configuration files.
#pragma once

#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/rollout/exec_reward.hpp"
#include "cohort/rollout/math_reward.hpp"
#include "cohort/rollout/reward.hpp"

namespace cohort {

/// The reward called "math" or "exec:COMMAND". `exec` holds the options of the latter.
inline AnyReward make_reward(std::string_view name, ExecOptions exec = {}) {
  if (name == "math") {
    return MathReward{};
  }
  if (name.starts_with("exec:")) {
    return ExecReward(std::string(name.substr(5)), exec);
  }
  detail::fail("unknown reward '", name, "'; choose one of: math, exec:COMMAND");
}

}  // namespace cohort
