// A reward that an HTTP endpoint works out.
#pragma once

#include <string>
#include <string_view>

#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/rewards/service_reward.hpp"
#include "cohort/rollout/services/http_service.hpp"

namespace cohort {

/// Posts what an ExecReward's command reads, and takes the same answers. Status 408, 429 and 5xx
/// and a lost connection are tried again until the time-out. That, another status than 2xx or any
/// other body gives a missing reward. `${NAME}` in the URL is taken from the environment. Copies
/// share the connections.
class HttpReward {
 public:
  explicit HttpReward(const std::string& url, const HttpOptions& options = {})
      : service_(detail::http_service("reward", url, options)) {}

  RewardResult operator()(const Json& row, std::string_view response) const {
    return detail::ask_reward(service_, row, response);
  }

 private:
  detail::Service service_;
};

}  // namespace cohort
