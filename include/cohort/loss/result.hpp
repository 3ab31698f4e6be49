// What goes into a loss besides its tokens, and what comes out.
#pragma once

#include <optional>
#include <utility>

#include "cohort/core/buffer.hpp"
#include "cohort/loss/aggregation.hpp"
#include "cohort/loss/correction.hpp"
#include "cohort/loss/kl.hpp"

namespace cohort {

/// What a loss needs, and what a trainer may assume of it.
struct LossTraits {
  Aggregation aggregation = Aggregation::token_mean;  ///< Its paper's mode.
  bool uses_advantages = true;
  bool uses_ratio = true;
  bool uses_reference = false;          ///< It needs `reference_logprobs` even without a KL term.
  bool uses_pairs = false;              ///< A preference pair must stay in one micro-batch.
  bool zero_without_advantage = false;  ///< A row whose advantages are all 0 has no gradient.
};

/// loss = scale·aggregate(w·policy + kl.coefficient·KL − entropy·H)
struct LossOptions {
  std::optional<Aggregation> aggregation{};  ///< Unset: the loss's own.
  Index max_length = 0;                      ///< L of `seq_mean_token_sum_norm`.
  KlPenalty kl{};
  double entropy = 0;
  std::optional<Aggregation> entropy_aggregation{};  ///< Unset: that of the other terms.
  RolloutCorrection correction{};
  std::optional<Denominators> denominators{};  ///< Unset: this batch is the whole step.
  double scale = 1;
};

/// Sums over the rows that took part. Those of micro-batches and ranks add up to the step's.
struct LossStats {
  double loss = 0;         ///< The aggregate, with every term.
  double policy_loss = 0;  ///< The aggregate of the first term alone.
  Index rows = 0;
  Index tokens = 0;
  Index clipped_tokens = 0;
  double log_ratio_sum = 0;
  double kl_sum = 0;       ///< Over tokens. Taken whenever there are `reference_logprobs`.
  double kl_row_sum = 0;   ///< Over rows, of each row's mean.
  double entropy_sum = 0;  ///< Taken whenever entropies are given.
  double weight_sum = 0;
  double weight_square_sum = 0;
  Index pairs = 0;
  Index ranked_pairs = 0;  ///< Preference pairs whose chosen reply is ahead.
  double margin_sum = 0;   ///< Over pairs, of β·Δ.

  double clip_fraction() const { return per_token(static_cast<double>(clipped_tokens)); }
  double policy_kl() const { return per_token(0 - log_ratio_sum); }  ///< The mean of ℓ_old − ℓ.
  double reference_kl() const { return per_token(kl_sum); }
  double mean_entropy() const { return per_token(entropy_sum); }
  double mean_weight() const { return per_token(weight_sum); }

  /// The mean over rows of their mean KL, which `KlController::update` takes.
  double reference_kl_by_row() const {
    return rows > 0 ? kl_row_sum / static_cast<double>(rows) : 0;
  }

  /// (Σw)² / (n·Σw²) of the correction's weights: 1 when they are all equal.
  double effective_sample_size() const {
    return weight_square_sum > 0 ? per_token(weight_sum * weight_sum / weight_square_sum) : 0;
  }

  LossStats& operator+=(const LossStats& other) {
    loss += other.loss;
    policy_loss += other.policy_loss;
    rows += other.rows;
    tokens += other.tokens;
    clipped_tokens += other.clipped_tokens;
    log_ratio_sum += other.log_ratio_sum;
    kl_sum += other.kl_sum;
    kl_row_sum += other.kl_row_sum;
    entropy_sum += other.entropy_sum;
    weight_sum += other.weight_sum;
    weight_square_sum += other.weight_square_sum;
    pairs += other.pairs;
    ranked_pairs += other.ranked_pairs;
    margin_sum += other.margin_sum;
    return *this;
  }

  bool operator==(const LossStats&) const = default;

 private:
  double per_token(double sum) const { return tokens > 0 ? sum / static_cast<double>(tokens) : 0; }
};

/// A loss and its derivatives, which are flat like the log-probs and 0 at every untrained token.
template <class T>
class LossResult {
 public:
  LossResult(LossStats stats, Buffer<T> gradient, Buffer<T> entropy_gradient = {})
      : stats_(stats),
        gradient_(std::move(gradient)),
        entropy_gradient_(std::move(entropy_gradient)) {}

  double value() const { return stats_.loss; }
  const LossStats& stats() const { return stats_; }

  /// ∂loss/∂log-prob, in the backend's memory.
  View<const T> gradient() const { return view(gradient_); }

  /// ∂loss/∂entropy. Empty without an entropy term.
  View<const T> entropy_gradient() const { return view(entropy_gradient_); }

 private:
  LossStats stats_;
  Buffer<T> gradient_;
  Buffer<T> entropy_gradient_;
};

template <class L>
LossTraits loss_traits(const L& loss) {
  if constexpr (requires { loss.traits(); }) {
    return loss.traits();
  } else {
    return {};
  }
}

/// False if the row's gradient is certain to be 0, so that its backward pass can be left out. Such
/// a row still counts in the denominators if it `takes_part`.
template <class L>
bool has_gradient(const L& loss, const Experience& row, const LossOptions& options = {}) {
  if (!takes_part(row)) {
    return false;
  }
  if (!loss_traits(loss).zero_without_advantage || options.kl.coefficient != 0 ||
      options.entropy != 0 || row.advantages.empty()) {
    return true;
  }
  for (Index t = 0; t < std::ssize(row.advantages); ++t) {
    if (row.acted(t) && row.advantages[t] != 0) {
      return true;
    }
  }
  return false;
}

}  // namespace cohort
