// One reward made of several.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/reward.hpp"

namespace cohort {

/// Σ weight × reward, in the terms' order. `parts` holds each term's reward before its weight, and
/// a term's own parts as "term/part". If any term is missing, so is the sum, but a term that
/// abstains is left out unless all do. Where some terms score each byte, the others fall on the
/// last one.
class WeightedSum {
 public:
  struct Term {
    double weight = 1;
    std::string name{};
    AnyReward reward{};
  };

  explicit WeightedSum(std::vector<Term> terms) : terms_(std::move(terms)) {
    require(!terms_.empty(), "a weighted sum needs at least one reward");
    std::set<std::string_view> names;
    for (const Term& term : terms_) {
      detail::check_finite(concat("the weight of '", term.name, "'"), term.weight);
      require(static_cast<bool>(term.reward), "the term '", term.name, "' has no reward");
      require(names.insert(term.name).second, "the reward '", term.name,
              "' is given twice; add its weights up");
    }
  }

  RewardResult operator()(const Json& row, std::string_view response) const {
    return add_up(response, [&](std::size_t term) { return terms_[term].reward(row, response); });
  }

  /// Whether any term wants whole batches.
  bool batched() const {
    return std::ranges::any_of(terms_, [](const Term& term) { return term.reward.batched(); });
  }

  /// As `AnyReward::score_batch`. One term after another scores the whole batch.
  std::vector<RewardResult> score_batch(const RewardBatch& batch,
                                        const RewardBatchOptions& options = {}) const {
    std::vector<std::vector<RewardResult>> by_term;
    for (const Term& term : terms_) {
      by_term.push_back(term.reward.score_batch(batch, options));
    }
    std::vector<RewardResult> sums;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      sums.push_back(add_up(batch[i].response, [&](std::size_t term) { return by_term[term][i]; }));
    }
    return sums;
  }

 private:
  // No term is asked after one that is missing.
  RewardResult add_up(std::string_view response,
                      const std::function<RewardResult(std::size_t term)>& ask) const {
    RewardResult sum;
    double total = 0;
    double whole_reply = 0;
    for (std::size_t index = 0; index < terms_.size(); ++index) {
      const Term& term = terms_[index];
      const RewardResult result = ask(index);
      const std::vector<double>& by_byte = result.byte_rewards;
      if (!result.value && result.abstains) {
        continue;
      }
      if (!result.value) {
        return {.failure = concat(term.name, ": ", result.failure)};
      }
      if (!by_byte.empty() && by_byte.size() != response.size()) {
        return {.failure = concat(term.name, ": it gave ", by_byte.size(), " byte_rewards for ",
                                  response.size(), " bytes")};
      }
      total += term.weight * *result.value;
      if (!std::isfinite(total)) {
        return {.failure = concat(term.name, ": its reward, ", *result.value,
                                  ", leaves the sum not finite")};
      }
      sum.parts[term.name] = *result.value;
      for (const auto& [name, value] : result.parts) {
        sum.parts[term.name + '/' + name] = value;
      }
      if (by_byte.empty()) {
        whole_reply += term.weight * *result.value;
        continue;
      }
      sum.byte_rewards.resize(response.size());
      for (std::size_t at = 0; at < by_byte.size(); ++at) {
        sum.byte_rewards[at] += term.weight * by_byte[at];
      }
    }
    if (sum.parts.empty()) {
      return {.failure = "no term of the sum has a value for this row", .abstains = true};
    }
    if (!sum.byte_rewards.empty()) {
      sum.byte_rewards.back() += whole_reply;
    }
    sum.value = total;
    return sum;
  }

  std::vector<Term> terms_;
};

}  // namespace cohort
