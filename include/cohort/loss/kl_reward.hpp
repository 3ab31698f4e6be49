// A KL penalty in the reward, to be applied before the advantages are computed.
#pragma once

#include <array>
#include <vector>

#include "cohort/experience/batch_view.hpp"
#include "cohort/experience/gather.hpp"
#include "cohort/experience/moments.hpp"
#include "cohort/experience/needs.hpp"
#include "cohort/experience/pipeline.hpp"
#include "cohort/loss/kl.hpp"

namespace cohort {
namespace detail {

template <class T>
struct PenalizeRow {
  Layout layout;
  double coefficient;
  KlEstimator estimator;
  View<const T> logprobs;
  View<const T> reference;
  View<T> rewards;
  View<Moments> row_kl;  ///< [rows]: a count of 1 and the row's mean KL, if it takes part.

  COHORT_HOST_DEVICE void operator()(Index row) const {
    double sum = 0;
    Index count = 0;
    for (Index t = layout.offsets[row]; layout.real(row) && t < layout.offsets[row + 1]; ++t) {
      if (layout.acted(t)) {
        const double kl = kl_estimate(estimator, double(logprobs[t]) - double(reference[t])).value;
        rewards[t] = T(rewards[t] - coefficient * kl);
        sum += kl;
        ++count;
      }
    }
    row_kl[row] = count > 0 ? Moments{1, sum / double(count)} : Moments{};
  }
};

}  // namespace detail

/// rₜ ← rₜ − coefficient·KL(ℓ_old, ℓ_ref) at each trained token.
struct KlReward {
  double coefficient = 0.001;
  KlEstimator estimator = KlEstimator::k1;

  void fields(auto& visit) {
    visit("coefficient", coefficient);
    visit("estimator", estimator);
  }

  Needs needs() const { return {.reference_logprobs = true}; }

  void check() const { KlPenalty{.coefficient = coefficient}.check(); }

  /// As an operator, it writes `token_rewards` and leaves `reward` as it was. A row without a
  /// reward stays so. The metrics `kl` and `rows` are what `KlController::update` takes.
  Metrics operator()(std::vector<Experience>& rows) const {
    check();
    cohort::check(rows);
    Moments kl;
    for (Index i = 0; i < std::ssize(rows); ++i) {
      Experience& row = rows[i];
      if (!takes_part(row) || !total_reward(row)) {
        continue;
      }
      const std::vector<float>& old = row.old_logprobs.empty() ? row.logprobs : row.old_logprobs;
      detail::require_field(old, i, "logprobs");
      detail::require_field(row.reference_logprobs, i, "reference_logprobs");
      const std::vector<double> rewards = reward_per_token(row);
      row.token_rewards.assign(rewards.begin(), rewards.end());
      const std::array<Index, 2> offsets{0, row.response_length()};
      std::array<Moments, 1> own;
      detail::PenalizeRow<float>{{view(offsets), view(row.action_mask)},
                                 coefficient,
                                 estimator,
                                 view(old),
                                 view(row.reference_logprobs),
                                 view(row.token_rewards),
                                 view(own)}(0);
      cohort::check(row, i);
      kl += own[0];
    }
    return {{"kl", kl.mean}, {"rows", static_cast<double>(kl.count)}};
  }
};

/// The same on views: changes `rewards` [tokens]. Returns the moments of the rows' mean KL.
template <Backend B, class T>
Moments penalize(B& backend, const KlReward& penalty, const BatchView<T>& batch, View<T> rewards) {
  penalty.check();
  detail::check_layout(backend, batch.layout, rewards.size());
  detail::check_size("reference_logprobs", batch.reference_logprobs.size(), rewards.size());
  Buffer<Moments> rows(backend, batch.layout.rows());
  detail::for_each_row(backend, batch.layout,
                       detail::PenalizeRow<T>{batch.layout, penalty.coefficient, penalty.estimator,
                                              detail::sampled_logprobs(batch, rewards.size()),
                                              batch.reference_logprobs, rewards, view(rows)});
  return detail::merge(download(backend, rows));
}

}  // namespace cohort
