// What a reward is: a function that scores one reply to one row of data.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/json.hpp"

namespace cohort {

/// A reward that could not be worked out has no value, and is never to be taken for 0.
struct RewardResult {
  std::optional<double> value{};
  std::string failure{};                  ///< Without a value, one line that says why.
  std::map<std::string, double> parts{};  ///< The named components of a weighted sum.

  /// Empty, or a reward for each byte of the response. They add up to `value`.
  std::vector<double> byte_rewards{};
};

/// Every reward of the library may be called from several threads at once.
template <class T>
concept Reward = requires(T& reward, const Json& row, std::string_view response) {
  { reward(row, response) } -> std::convertible_to<RewardResult>;
};

/// Holds any Reward.
using AnyReward = std::function<RewardResult(const Json& row, std::string_view response)>;

}  // namespace cohort
