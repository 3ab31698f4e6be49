// What a reward gives for one reply.
#pragma once

#include <cmath>
#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cohort/core/error.hpp"

namespace cohort {

/// A reward that could not be worked out has no value, and is never to be taken for 0.
struct RewardResult {
  std::optional<double> value{};
  std::string failure{};                  ///< Without a value, one line that says why.
  std::map<std::string, double> parts{};  ///< The named components of a weighted sum.

  /// Empty, or a reward for each byte of the response. They add up to `value`.
  std::vector<double> byte_rewards{};

  /// It has no value because the reward is not meant for this row. A weighted sum goes on without.
  bool abstains = false;
};

namespace detail {

template <class T>
concept Score =
    std::convertible_to<T, RewardResult> || std::convertible_to<T, std::optional<double>>;

inline RewardResult result_of(RewardResult result) {
  if (result.value && !std::isfinite(*result.value)) {
    return {.failure = concat("the reward is ", *result.value, ", which is not finite")};
  }
  if (!result.value && result.failure.empty()) {
    result.failure = "the reward gave no value";
  }
  return result;
}

inline RewardResult result_of(std::optional<double> value) {
  return result_of(RewardResult{.value = value});
}

}  // namespace detail
}  // namespace cohort
