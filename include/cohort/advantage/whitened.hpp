// Estimators that compare within groups, and then normalise over the whole batch.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/core/spec.hpp"

namespace cohort {
namespace detail {

/// Whitens one score a row, as if each trained token of the row held it.
inline void whiten_by_token(const std::vector<Experience>& rows, Scores& scores) {
  Moments all;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (const auto& score = scores[i]) {
      all += {trained_tokens(rows[i]), *score};
    }
  }
  const Whitening whitening(all);
  for (std::optional<double>& score : scores) {
    if (score) {
      score = whitening(*score);
    }
  }
}

}  // namespace detail

/// REINFORCE++ with a baseline (Hu, 2025): r − μ, whitened over the batch's tokens.
struct ReinforcePlusPlusBaseline {
  bool keep_lone = false;  ///< A group of one takes μ = 0, and not μ = r.

  void fields(auto& visit) { visit("keep_lone", keep_lone); }

  template <Backend B>
  AdvantageStats assign(B&, std::vector<Experience>& rows) const {
    detail::Scores scores = detail::real_rewards(rows);
    const AdvantageStats stats = detail::compare_within_tasks(
        Grpo{.scale = Scale::none, .keep_lone = keep_lone}, rows, scores);
    detail::whiten_by_token(rows, scores);
    return detail::store_advantages(rows, scores, stats);
  }
};

enum class NormalizeOver { rows, tokens };

inline Choices<NormalizeOver> choices_of(NormalizeOver) {
  return {{"rows", NormalizeOver::rows}, {"tokens", NormalizeOver::tokens}};
}

/// GDPO (Liu et al., 2026): GRPO on each reward alone, a weighted sum of the results, and then a
/// z-score over the batch. A reward that a row lacks adds 0; a row that lacks all is left out.
struct Gdpo {
  std::map<std::string, double> weights{};  ///< By the reward's key in `metrics` or `info`.
  Grpo grpo{};
  NormalizeOver over = NormalizeOver::rows;  ///< Rows divide by σ + ε; tokens are whitened.

  void fields(auto& visit) {
    grpo.fields(visit);
    visit("weight", weights);
    visit("over", over);
  }

  void check() const {
    grpo.check();
    require(!weights.empty(), "gdpo: weights is empty; name at least one reward");
    for (const auto& [key, weight] : weights) {
      require(std::isfinite(weight), "gdpo: the weight of ", key, " is ", weight);
    }
  }

  /// The counts of groups are summed over the rewards.
  template <Backend B>
  AdvantageStats assign(B&, std::vector<Experience>& rows) const {
    detail::Scores sums(rows.size());
    AdvantageStats stats;
    for (const auto& [key, weight] : weights) {
      detail::Scores scores(rows.size());
      for (Index i = 0; i < std::ssize(rows); ++i) {
        scores[i] = rows[i].placeholder ? std::nullopt : detail::finite_number(rows[i], i, key);
      }
      const AdvantageStats one = detail::compare_within_tasks(grpo, rows, scores);
      require(one.rows > 0 || std::none_of(rows.begin(), rows.end(), takes_part),
              "gdpo: no row has the number ", key, " in its metrics or info");
      stats += one;
      for (std::size_t i = 0; i < rows.size(); ++i) {
        if (const auto& score = scores[i]) {
          sums[i] = sums[i].value_or(0) + weight * *score;
        }
      }
    }
    if (over == NormalizeOver::tokens) {
      detail::whiten_by_token(rows, sums);
    } else {
      detail::compare_within(Grpo{.epsilon = grpo.epsilon}, {detail::real_rows(rows)}, rows, sums);
    }
    return detail::store_advantages(rows, sums, stats);
  }
};

}  // namespace cohort
