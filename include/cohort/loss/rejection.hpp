// Masks the tokens, or the rows, on which the sampler and the trainer disagree too much.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "cohort/core/spec.hpp"
#include "cohort/experience/batch_view.hpp"
#include "cohort/experience/gather.hpp"
#include "cohort/experience/needs.hpp"
#include "cohort/experience/pipeline.hpp"
#include "cohort/loss/kl.hpp"

namespace cohort {

/// What is judged: each token, or the row by the sum, the mean or the largest over its tokens.
enum class RejectBy { token, sum, mean, max };

inline Choices<RejectBy> choices_of(RejectBy) {
  return {{"token", RejectBy::token},
          {"sum", RejectBy::sum},
          {"mean", RejectBy::mean},
          {"max", RejectBy::max}};
}

namespace detail {

template <class T>
struct RejectRow {
  Layout layout;
  KlEstimator estimator;
  RejectBy by;
  double lowest;
  double highest;
  View<const T> sampler;
  View<const T> trainer;
  View<std::uint8_t> mask;

  COHORT_HOST_DEVICE double estimate(Index t) const {
    const double x = clamp(double(sampler[t]) - double(trainer[t]), -20.0, 20.0);
    return kl_estimate(estimator, x).value;
  }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const Index first = layout.offsets[row];
    const Index end = layout.offsets[row + 1];
    double pooled = 0;
    Index count = 0;
    for (Index t = first; by != RejectBy::token && layout.real(row) && t < end; ++t) {
      if (layout.acted(t)) {
        const double value = estimate(t);
        const double largest = count == 0 || value > pooled ? value : pooled;
        pooled = by == RejectBy::max ? largest : pooled + value;
        ++count;
      }
    }
    pooled /= by == RejectBy::mean && count > 0 ? double(count) : 1;
    for (Index t = first; t < end; ++t) {
      const bool trained = layout.real(row) && layout.acted(t);
      const double value = trained && by == RejectBy::token ? estimate(t) : pooled;
      mask[t] = trained && value >= lowest && value <= highest ? 1 : 0;
    }
  }
};

template <class Rule, class T>
RejectRow<T> reject_row(const Rule& rule, const BatchView<T>& batch, View<std::uint8_t> mask) {
  const bool ratio = rule.estimator == KlEstimator::k1;
  const double lowest = ratio || rule.low == 0 ? std::log(rule.low) : rule.low;
  const double highest = ratio ? std::log(rule.high) : rule.high;
  return {batch.layout,   rule.estimator,     rule.by, lowest, highest,
          batch.logprobs, batch.old_logprobs, mask};
}

}  // namespace detail

/// Judges an estimate of KL(sampler ‖ trainer), from `logprobs` and `old_logprobs`. For k1, its
/// exponential must lie in [low, high]; any other estimate must itself. What fails leaves the
/// action mask, and so the denominators: reject first, and count those afterwards.
struct RolloutRejection {
  KlEstimator estimator = KlEstimator::k1;
  RejectBy by = RejectBy::token;
  double low = 0;
  double high = 2;

  void fields(auto& visit) {
    visit("estimator", estimator);
    visit("low", low);
    visit("high", high);
    visit("by", by);
  }

  Needs needs() const { return {.old_logprobs = true}; }

  void check() const { detail::check_band("reject", low, high); }

  /// As an operator. The metric `rejected_tokens` counts what left.
  Metrics operator()(std::vector<Experience>& rows) const {
    check();
    cohort::check(rows);
    Index rejected = 0;
    for (Index i = 0; i < std::ssize(rows); ++i) {
      Experience& row = rows[i];
      if (takes_part(row)) {
        detail::require_field(row.logprobs, i, "logprobs");
        detail::require_field(row.old_logprobs, i, "old_logprobs");
        rejected += trained_tokens(row);
        row.action_mask = full_action_mask(row);
        const std::array<Index, 2> offsets{0, row.response_length()};
        const BatchView<float> one{.layout = {view(offsets), view(row.action_mask)},
                                   .logprobs = view(row.logprobs),
                                   .old_logprobs = view(row.old_logprobs)};
        detail::reject_row(*this, one, view(row.action_mask))(0);
        rejected -= trained_tokens(row);
      }
    }
    return {{"rejected_tokens", static_cast<double>(rejected)}};
  }
};

/// The same on views: writes the new `mask` [tokens], which may be the layout's own.
template <Backend B, class T>
void reject(B& backend, const RolloutRejection& rule, const BatchView<T>& batch,
            View<std::uint8_t> mask) {
  rule.check();
  detail::check_layout(backend, batch.layout, mask.size());
  detail::check_size("logprobs", batch.logprobs.size(), mask.size());
  detail::check_size("old_logprobs", batch.old_logprobs.size(), mask.size());
  detail::for_each_row(backend, batch.layout, detail::reject_row(rule, batch, mask));
}

}  // namespace cohort
