// How the losses of tokens add up to the loss of a step.
#pragma once

#include <vector>

#include "cohort/experience/experience.hpp"

namespace cohort {

/// With Sᵢ the sum over row i's Nᵢ trained tokens, and R the rows that have any:
enum class Aggregation {
  token_mean,               ///< ΣS / ΣN
  token_sum,                ///< ΣS
  seq_mean_token_sum,       ///< ΣS / R
  seq_mean_token_mean,      ///< Σ(Sᵢ / Nᵢ) / R
  seq_mean_token_sum_norm,  ///< ΣS / (R·L), for a constant L (Dr. GRPO)
};

/// ΣN and R of a whole step. Count them once, add those of all ranks, and give them to each
/// micro-batch. The micro-batches' losses and gradients then add up to the step's.
struct Denominators {
  Index tokens = 0;
  Index rows = 0;

  /// Nothing takes part, so the step must make no update.
  bool empty() const { return tokens == 0; }

  Denominators& operator+=(const Denominators& other) {
    tokens += other.tokens;
    rows += other.rows;
    return *this;
  }

  bool operator==(const Denominators&) const = default;
};

inline Denominators count_denominators(const std::vector<Experience>& rows) {
  Denominators counts;
  for (const Experience& row : rows) {
    const Index tokens = trained_tokens(row);
    counts += {tokens, tokens > 0 ? 1 : 0};
  }
  return counts;
}

namespace detail {

/// The factor on each token of a row with `tokens` trained tokens.
inline double token_weight(Aggregation mode, Denominators step, Index tokens, Index max_length) {
  const auto rows = static_cast<double>(step.rows);
  switch (mode) {
    case Aggregation::token_mean:
      return 1 / static_cast<double>(step.tokens);
    case Aggregation::token_sum:
      return 1;
    case Aggregation::seq_mean_token_sum:
      return 1 / rows;
    case Aggregation::seq_mean_token_mean:
      return 1 / (rows * static_cast<double>(tokens));
    case Aggregation::seq_mean_token_sum_norm:
      return 1 / (rows * static_cast<double>(max_length));
  }
  fail("loss: ", static_cast<int>(mode), " is not an aggregation mode");
}

}  // namespace detail
}  // namespace cohort
