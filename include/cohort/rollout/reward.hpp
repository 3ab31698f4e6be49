// What a reward is: a function that scores one reply to one row of data.
#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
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

/// Returns a number, an optional one, or a `RewardResult`. It may be called from several threads at
/// once.
template <class T>
concept Reward = requires(T& reward, const Json& row, std::string_view response) {
  { reward(row, response) } -> detail::Score;
};

/// Holds any Reward, or none. NaN and the infinities become a missing reward, with the reason.
class AnyReward {
 public:
  AnyReward(std::nullptr_t = nullptr) {}

  template <Reward R>
  AnyReward(R reward) {
    // As for any std::function, an empty one or a null pointer holds nothing.
    using Given = std::invoke_result_t<R&, const Json&, std::string_view>;
    if (std::function<Given(const Json&, std::string_view)> given = std::move(reward)) {
      score_ = [given = std::move(given)](const Json& row, std::string_view response) {
        return detail::result_of(given(row, response));
      };
    }
  }

  explicit operator bool() const { return score_ != nullptr; }

  RewardResult operator()(const Json& row, std::string_view response) const {
    return score_(row, response);
  }

 private:
  std::function<RewardResult(const Json&, std::string_view)> score_;
};

}  // namespace cohort
