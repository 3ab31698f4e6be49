// How well a model fits examples that it was not trained on.
#pragma once

#include <optional>
#include <vector>

#include "cohort/experience/experience.hpp"

namespace cohort {

struct HeldOutFit {
  double nll = 0;  ///< the mean −log-prob of trained tokens, rejected replies aside

  /// The share of preference pairs whose chosen reply is the likelier. Empty without pairs.
  std::optional<double> chosen_share{};
};

/// How well a model fits examples, given their `response_logprobs`.
template <class T>
HeldOutFit held_out_fit(const std::vector<Experience>& rows,
                        const std::vector<std::vector<T>>& logprobs) {
  require(rows.size() == logprobs.size(), "held_out_fit: there are ", rows.size(),
          " rows, and log-probs for ", logprobs.size());
  double total = 0;
  double tokens = 0;
  double chosen = 0;
  double pairs = 0;
  double wins = 0;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    if (!takes_part(rows[i])) {
      continue;
    }
    detail::check_length(rows[i], i, "logprobs", std::ssize(logprobs[i]));
    double sum = 0;
    for (Index t = 0; t < std::ssize(logprobs[i]); ++t) {
      sum += rows[i].acted(t) ? logprobs[i][t] : 0;
    }
    if (rows[i].preference == Preference::rejected) {
      ++pairs;
      wins += chosen > sum ? 1 : 0;
    } else {
      chosen = sum;
      total += sum;
      tokens += static_cast<double>(trained_tokens(rows[i]));
    }
  }
  return {tokens > 0 ? -total / tokens : 0, pairs > 0 ? std::optional(wins / pairs) : std::nullopt};
}

}  // namespace cohort
