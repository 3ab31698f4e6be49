// A reward that another program works out, in any language, over JSON Lines.
#pragma once

#include <string>
#include <string_view>

#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/rewards/service_reward.hpp"
#include "cohort/rollout/services/exec_service.hpp"

namespace cohort {

/// Runs a shell command that stays alive. For each reply it reads one JSON line, the row's fields
/// and `response`, and writes one: {"reward": 0.5}, or {"reward": null, "error": "why"}.
///
/// A crash, a time-out or any other output gives a missing reward, and the next call starts the
/// command afresh. But after a line that answers no request, every reward is missing: see
/// ExecWatch. Copies share the processes.
class ExecReward {
 public:
  explicit ExecReward(const std::string& command, const ExecOptions& options = {})
      : service_(detail::exec_service("reward", command, options)) {}

  RewardResult operator()(const Json& row, std::string_view response) const {
    return detail::ask_reward(service_, row, response);
  }

 private:
  detail::Service service_;
};

}  // namespace cohort
