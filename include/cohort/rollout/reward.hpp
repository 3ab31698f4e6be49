// What a reward is: a function that scores one reply to one row of data, or a batch of them.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/reward_batch.hpp"
#include "cohort/rollout/reward_result.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

/// Returns a number, an optional one, or a `RewardResult`. It may be called from several threads at
/// once.
template <class T>
concept Reward = requires(T& reward, const Json& row, std::string_view response) {
  { reward(row, response) } -> detail::Score;
};

/// Takes a batch in the place of one reply, and returns a vector of what a Reward returns.
template <class T>
concept BatchReward = !Reward<T> && requires(T & reward, const RewardBatch& batch) {
  { reward(batch).front() } -> detail::Score;
};

namespace detail {

/// A Reward that divides a batch into calls by itself, as a sum of rewards does.
template <class T>
concept DividesBatches = requires(const T& reward, const RewardBatch& batch,
                                  const RewardBatchOptions& options) {
  { reward.batched() } -> std::same_as<bool>;
  { reward.score_batch(batch, options) } -> std::same_as<std::vector<RewardResult>>;
};

}  // namespace detail

/// Holds any Reward or BatchReward, or none. NaN and the infinities become a missing reward, with
/// the reason. Copies share a BatchReward.
class AnyReward {
 public:
  AnyReward(std::nullptr_t = nullptr) {}

  template <Reward R>
  AnyReward(R reward) {
    if constexpr (detail::DividesBatches<R>) {
      if (reward.batched()) {
        batch_ = std::make_shared<ScoreBatch>(std::bind_front(&R::score_batch, std::move(reward)));
        return;
      }
    }
    // As for any std::function, an empty one or a null pointer holds nothing.
    using Given = std::invoke_result_t<R&, const Json&, std::string_view>;
    if (std::function<Given(const Json&, std::string_view)> given = std::move(reward)) {
      score_ = [given = std::move(given)](const Json& row, std::string_view response) {
        return detail::result_of(given(row, response));
      };
    }
  }

  template <BatchReward R>
  AnyReward(R reward) {
    using Function =
        std::function<std::invoke_result_t<R&, const RewardBatch&>(const RewardBatch&)>;
    if (const auto given = std::make_shared<Function>(std::move(reward)); *given) {
      const auto call = [given](const RewardBatch& batch) {
        std::vector<RewardResult> results;
        for (const auto& score : (*given)(batch)) {
          results.push_back(detail::result_of(score));
        }
        return results;
      };
      batch_ = std::make_shared<ScoreBatch>([call](const auto& batch, const auto& options) {
        return detail::score_in_calls(call, batch, batch.size(), options);
      });
    }
  }

  explicit operator bool() const { return score_ != nullptr || batched(); }

  /// Whether it wants whole batches. A single reply is then a batch of one.
  bool batched() const { return batch_ != nullptr; }

  /// Whether both are copies of one reward that wants batches.
  bool shares_batches(const AnyReward& other) const { return batched() && batch_ == other.batch_; }

  RewardResult operator()(const Json& row, std::string_view response) const {
    return batched() ? score_batch(detail::batch_of_one(row, response)).front()
                     : score_(row, response);
  }

  /// A result for each reply, from one call of a BatchReward or one call of a Reward for each. They
  /// run on other threads. A call that throws or hangs leaves its rewards missing.
  std::vector<RewardResult> score_batch(const RewardBatch& batch,
                                        const RewardBatchOptions& options = {}) const {
    if (batched()) {
      return (*batch_)(batch, options);
    }
    const auto call = [score = score_](const RewardBatch& one) {
      return std::vector{score(one.front().row, one.front().response)};
    };
    return detail::score_in_calls(call, batch, 1, options);
  }

 private:
  using ScoreBatch =
      std::function<std::vector<RewardResult>(const RewardBatch&, const RewardBatchOptions&)>;

  std::function<RewardResult(const Json&, std::string_view)> score_;
  std::shared_ptr<const ScoreBatch> batch_;
};

}  // namespace cohort
