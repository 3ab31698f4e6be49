// Rewards that another program works out, over JSON Lines or HTTP.
#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/services/exec_service.hpp"
#include "cohort/rollout/services/http_service.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {
namespace detail {

/// Puts each character's reward on its first byte. Other languages index text by character.
inline std::vector<double> to_byte_rewards(const std::vector<double>& by_character, double reward,
                                           std::string_view response, std::string_view what) {
  std::vector<double> by_byte(response.size());
  std::size_t count = 0;
  double sum = 0;
  double scale = 1;
  for (std::size_t at = 0; at < response.size(); at += character_at(response, at).size, ++count) {
    by_byte[at] = count < by_character.size() ? by_character[count] : 0;
    sum += by_byte[at];
    scale += std::abs(by_byte[at]);
  }
  require(count == by_character.size(), what, ": 'character_rewards' has ", by_character.size(),
          " numbers, but the response has ", count, " characters");
  require(std::isfinite(scale) && std::abs(sum - reward) <= 1e-6 * scale, what,
          ": 'character_rewards' add up to ", sum, ", but 'reward' is ", reward);
  return by_byte;
}

inline RewardResult ask_reward(const Service& service, const Json& row, std::string_view response) {
  require(row.is_object(), "a row must be a JSON object, but its type is ", row.type_name());
  Json request = row;
  request["response"] = repair_utf8(response);
  const auto read = [&](const std::string& text, const std::string& what) -> RewardResult {
    const Json answer = parse_json(text, what);
    if (answer.contains("reward") && answer.at("reward").is_null()) {
      const Json cause = answer.value("error", Json());
      const std::string why = cause.is_null() ? "" : ": " + cause.dump();
      return {.failure =
                  concat(service.name(), " gave no reward", service.secrets().hidden_in(why))};
    }
    const double reward = field<double>(answer, "reward", what);
    RewardResult result{.value = reward};
    if (const Json* parts = find_field(answer, "parts", what)) {
      require(parts->is_object(), what, ": 'parts' must be an object of numbers");
      for (const auto& part : parts->items()) {
        result.parts[part.key()] = field<double>(*parts, part.key(), what);
      }
    }
    if (find_field(answer, "character_rewards", what) != nullptr) {
      const auto by_character = field<std::vector<double>>(answer, "character_rewards", what);
      result.byte_rewards = to_byte_rewards(by_character, reward, response, what);
    }
    return result;
  };
  try {
    return service.ask(request, read);
  } catch (const Error& error) {
    return {.failure = error.what()};
  }
}

}  // namespace detail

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
