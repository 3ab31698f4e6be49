// Losses that need no advantages: SFT and DPO.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/loss/loss.hpp"

namespace cohort {

/// −ℓ
struct Sft {
  static constexpr std::string_view name = "sft";

  static LossTraits traits() { return {.uses_advantages = false, .uses_ratio = false}; }

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    return {-token.logprob, T(-1)};
  }
};

namespace detail {

/// Σ(ℓ − ℓ_ref) over each row's trained tokens.
template <class T>
struct ReferenceGap {
  LossRows rows;
  View<const T> logprobs;
  View<const T> reference;
  View<double> sums;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    double sum = 0;
    for (Index t = rows.begin(row); t < rows.end(row); ++t) {
      sum += rows.trained(row, t) ? double(logprobs[t]) - double(reference[t]) : 0;
    }
    sums[row] = sum;
  }
};

/// A row's side of its pair's loss.
struct PairSide {
  double loss = 0;
  double slope = 0;
  double margin = 0;
  bool chosen = false;
};

template <class T>
struct PairTerm {
  LossRows rows;
  View<const PairSide> sides;
  View<T> gradient;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    // The weight is 1 / rows, and there are half as many pairs.
    const double weight = rows.shares[row].weight;
    const PairSide side = sides[row];
    for (Index t = rows.begin(row); t < rows.end(row); ++t) {
      gradient[t] = rows.trained(row, t) ? T(2 * weight * side.slope) : T(0);
    }
    LossStats& stats = rows.stats[row];
    stats.policy_loss = weight * side.loss;
    stats.loss = stats.policy_loss;
    stats.pairs = side.chosen ? 1 : 0;
    stats.ranked_pairs = side.chosen && side.margin > 0 ? 1 : 0;
    stats.margin_sum = side.chosen ? side.margin : 0;
  }
};

/// log(1 + eˣ), without overflow.
inline double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

}  // namespace detail

/// DPO (Rafailov et al., 2023): the mean over pairs of −log sigmoid(β·Δ), where Δ is the chosen
/// row's Σ(ℓ − ℓ_ref) less the rejected row's. A share `label_smoothing` of labels counts as wrong.
struct Dpo {
  static constexpr std::string_view name = "dpo";
  double beta = 0.1;
  double label_smoothing = 0;

  void fields(auto& visit) {
    visit("beta", beta);
    visit("label_smoothing", label_smoothing);
  }

  static LossTraits traits() {
    return {.aggregation = Aggregation::seq_mean_token_sum,
            .uses_advantages = false,
            .uses_ratio = false,
            .uses_reference = true,
            .uses_pairs = true};
  }

  void check() const {
    detail::check_positive("dpo: beta", beta);
    require(label_smoothing >= 0 && label_smoothing < 0.5, "dpo: label_smoothing is ",
            label_smoothing, "; it must be at least 0 and below 0.5");
  }

  template <Backend B, class T>
  LossResult<T> evaluate(B& backend, View<const T> logprobs, const BatchView<T>& batch,
                         const LossOptions& options, View<const T> entropies) const {
    const Aggregation mode = traits().aggregation;
    require(options.aggregation.value_or(mode) == mode,
            "dpo: the loss is a mean over pairs; leave aggregation unset");
    require(options.correction.level == CorrectionLevel::none,
            "dpo: pairs are not sampled, so leave the rollout correction off");
    detail::LossFrame frame(backend, batch.layout, logprobs.size(), mode, options);
    frame.need("reference_logprobs", batch.reference_logprobs, logprobs.size());

    Buffer<double> sums(backend, batch.layout.rows());
    detail::for_each_row(
        backend, batch.layout,
        detail::ReferenceGap<T>{frame.rows(), logprobs, batch.reference_logprobs, view(sums)});
    const Buffer<detail::PairSide> sides =
        upload(backend, pair_up(download(backend, sums), frame.counts(), batch.paired));
    Buffer<T> gradient(backend, logprobs.size());
    detail::for_each_row(backend, batch.layout,
                         detail::PairTerm<T>{frame.rows(), view(sides), view(gradient)});
    return detail::finish_loss(backend, frame, std::move(gradient), logprobs, logprobs,
                               batch.reference_logprobs, options, entropies);
  }

 private:
  std::vector<detail::PairSide> pair_up(const std::vector<double>& sums,
                                        const std::vector<Index>& counts, bool paired) const {
    std::vector<Index> rows;
    for (Index row = 0; row < std::ssize(counts); ++row) {
      if (counts[row] > 0) {
        rows.push_back(row);
      }
    }
    require(rows.empty() || (paired && rows.size() % 2 == 0),
            "dpo: the batch's rows are not whole preference pairs; each chosen row needs "
            "its rejected row next, with the same id, and both need a trained token");
    std::vector<detail::PairSide> sides(sums.size());
    for (std::size_t i = 0; i < rows.size(); i += 2) {
      const double margin = beta * (sums[rows[i]] - sums[rows[i + 1]]);
      const double value = (1 - label_smoothing) * detail::softplus(-margin) +
                           label_smoothing * detail::softplus(margin);
      const double slope = beta * (label_smoothing - 1 / (1 + std::exp(margin)));
      sides[rows[i]] = {value, slope, margin, true};
      sides[rows[i + 1]] = {value, -slope, margin, false};
    }
    return sides;
  }
};

}  // namespace cohort
