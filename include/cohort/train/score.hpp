// Log-probs of experiences, for references, teachers and held-out losses.
#pragma once

#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "cohort/tree/forward.hpp"

namespace cohort {

struct ScoreOptions {
  double temperature = 1;     ///< of rows that carry none
  Index batch_tokens = 4096;  ///< about so many in a pass; it changes no bit on Serial and Cpu
};

/// Each row's response log-probs, under `adapter` or, if that is null, the base model.
template <Backend B, class T>
std::vector<std::vector<T>> response_logprobs(B& backend, const Model<T>& model,
                                              std::type_identity_t<Adapter<T>*> adapter,
                                              std::span<const Experience> rows,
                                              const ScoreOptions& options = {}) {
  std::vector<std::vector<T>> all;
  while (all.size() < rows.size()) {
    std::vector<Sequence<T>> sequences;
    Index tokens = 0;
    for (const Experience& row : rows.subspan(all.size())) {
      tokens += std::ssize(row.tokens);
      if (tokens > options.batch_tokens && !sequences.empty()) {
        break;
      }
      const double temperature =
          row.placeholder ? 1 : detail::scoring_temperature(row.temperature, options.temperature);
      sequences.push_back(
          {view(row.tokens), row.prompt_length, adapter, temperature, row.placeholder});
    }
    const std::vector<T> flat =
        download(backend, forward(backend, model, sequences, {.for_backward = false}).logprobs());
    auto next = flat.begin();
    for (const Sequence<T>& sequence : sequences) {
      all.emplace_back(next, next + sequence.tokens.size() - sequence.prompt_length);
      next += std::ssize(all.back());
    }
  }
  return all;
}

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
