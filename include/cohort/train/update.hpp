// One update of an adapter: forward, loss and backward by micro-batch, then the optimiser.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "cohort/loss/any_loss.hpp"
#include "cohort/train/micro_batches.hpp"
#include "cohort/train/update_options.hpp"
#include "cohort/tree/forward.hpp"

namespace cohort {

/// The largest distance from the row's own log-probs to `logprobs`, over the tokens that the policy
/// chose. It is NaN if any is, and 0 for a row that has none.
template <class T>
double logprob_gap(const Experience& row, View<const T> logprobs) {
  require(std::ssize(row.logprobs) <= logprobs.size(), "logprob_gap: the row has ",
          row.logprobs.size(), " log-probs, but ", logprobs.size(), " are given");
  double gap = 0;
  for (Index t = 0; t < std::ssize(row.logprobs); ++t) {
    const double distance = std::abs(double{static_cast<float>(logprobs[t])} - row.logprobs[t]);
    gap = row.acted(t) && (distance > gap || std::isnan(distance)) ? distance : gap;
  }
  return gap;
}

namespace detail {

template <class T>
void measure_gap(const std::vector<Experience>& rows, const std::vector<T>& logprobs, Index version,
                 UpdateStats& stats) {
  Index first = 0;
  for (const Experience& row : rows) {
    if (row.policy_version == version && !row.logprobs.empty()) {
      const double gap = logprob_gap(row, view(logprobs).slice(first, row.response_length()));
      stats.logprob_gap_max = std::isnan(gap) ? gap : std::max(stats.logprob_gap_max, gap);
      stats.compared_tokens += trained_tokens(row);
    }
    first += row.response_length();
  }
}

/// Leaves their positions to the caller.
template <class T>
void add_scores(const std::vector<Experience>& rows, const std::vector<T>& logprobs,
                const std::vector<T>& entropies, const std::vector<std::uint8_t>& likeliest,
                UpdateStats& stats) {
  Index first = 0;
  for (const Experience& row : rows) {
    const Index end = first + row.response_length();
    stats.scores.push_back({.logprobs = {logprobs.begin() + first, logprobs.begin() + end},
                            .entropies = {entropies.begin() + first, entropies.begin() + end},
                            .likeliest = {likeliest.begin() + first, likeliest.begin() + end}});
    first = end;
  }
}

template <Backend B, class T>
void run_micro_batch(B& backend, const Model<T>& model, Adapter<T>& adapter,
                     const AnyLoss& objective, const std::vector<Experience>& rows,
                     const UpdateOptions& options, TokenStore<T>* store, bool with_backward,
                     UpdateStats& stats) {
  InPlace host;
  Batch<T> batch = make_batch<T>(host, rows);
  if (batch.reference_logprobs.empty() &&
      (options.loss.kl.coefficient != 0 || objective.traits().uses_reference)) {
    const Pass<T> base =
        forward(backend, model, sequences_of<T>(batch, nullptr, options.temperature),
                {.for_backward = false, .between_blocks = options.between_blocks});
    batch.reference_logprobs = upload(host, download(backend, base.logprobs()));
  }
  TreePass<T> pass(backend, model, sequences_of(batch, &adapter, options.temperature),
                   {with_backward, options.activation_bytes, options.loss.entropy != 0,
                    options.dropout, options.between_blocks},
                   store);
  const std::vector<T> logprobs = download(backend, pass.logprobs());
  const std::vector<T> entropies = download(backend, pass.entropies());
  if (options.with_scores) {
    add_scores(rows, logprobs, entropies, pass.likeliest(backend), stats);
  }
  const LossResult<T> result =
      loss(host, objective, view(logprobs), batch, options.loss, view(entropies));
  if (with_backward) {
    const Buffer<T> d_logprobs = upload(backend, result.gradient());
    const Buffer<T> d_entropies = upload(backend, result.entropy_gradient());
    pass.backward(backend, view(d_logprobs), view(d_entropies));
  }
  if (pass.reused_tokens() == 0) {  // or a number would be compared with itself
    measure_gap(rows, logprobs, adapter.version(), stats);
  }
  stats.reused_tokens += pass.reused_tokens();
  stats.recomputed_tokens += with_backward ? pass.recomputed_tokens() : 0;
  stats.loss += result.stats();
  stats.computed_tokens += pass.computed_tokens();
}

}  // namespace detail

/// Adds the gradient of the loss over all the rows to the adapter's. The result depends on neither
/// placeholders nor, where ids differ, the order of the rows. Rows whose gradient is certain to be
/// 0 only go forward. Where the loss needs reference log-probs and the rows have none, the base
/// model gives them.
template <Backend B, class T>
UpdateStats accumulate_gradient(B& backend, const Model<T>& model, Adapter<T>& adapter,
                                const AnyLoss& objective, const std::vector<Experience>& rows,
                                UpdateOptions options = {}) {
  detail::check_at_least("update: micro_batch_tokens", options.micro_batch_tokens, 1);
  check(rows);
  for (Index i = 0; i < std::ssize(rows); ++i) {  // before any row has added to the gradient
    if (takes_part(rows[i])) {
      check_sequence(model.config(), concat("row ", i), view(rows[i].tokens));
      check_temperature(concat("row ", i),
                        detail::scoring_temperature(rows[i].temperature, options.temperature));
    }
  }
  options.loss.denominators = options.loss.denominators.value_or(count_denominators(rows));

  auto* const store = dynamic_cast<detail::TokenStore<T>*>(options.activations);
  if (store != nullptr) {
    store->release_if_stale();
  }

  UpdateStats stats;
  for (const bool with_backward : {true, false}) {
    detail::RowList chosen;
    for (const Experience& row : rows) {
      const bool goes_back = options.with_gradient && has_gradient(objective, row, options.loss);
      if (takes_part(row) && goes_back == with_backward) {
        chosen.push_back(&row);
      }
    }
    for (const auto& part : detail::cut_micro_batches(chosen, options.micro_batch_tokens)) {
      detail::run_micro_batch(backend, model, adapter, objective, detail::copy_rows(part), options,
                              store, with_backward, stats);
      for (std::size_t i = 0; options.with_scores && i < part.size(); ++i) {
        stats.scores[stats.scores.size() - part.size() + i].row = part[i] - rows.data();
      }
    }
  }
  std::ranges::sort(stats.scores, {}, &RowScores::row);
  return stats;
}

namespace detail {

/// Tries each row alone, which costs about as much as the step did. It leaves no gradient.
template <Backend B, class T>
std::vector<Index> find_faulty_rows(B& backend, const Model<T>& model, Adapter<T>& adapter,
                                    const AnyLoss& objective, const std::vector<Experience>& rows,
                                    UpdateOptions options) {
  options.loss.denominators = options.loss.denominators.value_or(count_denominators(rows));
  RowList real;
  for (const Experience& row : rows) {
    if (takes_part(row)) {
      real.push_back(&row);
    }
  }
  std::vector<Index> faulty;
  for (const RowList& alone : cut_micro_batches(real, 0)) {
    adapter.clear_gradient();
    const double value =
        accumulate_gradient(backend, model, adapter, objective, copy_rows(alone), options)
            .loss.loss;
    if (!std::isfinite(value + cohort::norm(backend, adapter.gradient()))) {
      for (const Experience* row : alone) {
        faulty.push_back(row - rows.data());
      }
    }
  }
  adapter.clear_gradient();
  std::ranges::sort(faulty);
  return faulty;
}

/// Calls `accumulate()`, then takes the optimiser's step or else searches for faults.
template <Backend B, class T>
UpdateStats update_with(B& backend, const Model<T>& model, Adapter<T>& adapter, AdamW<T>& optimizer,
                        const AnyLoss& objective, const std::vector<Experience>& rows,
                        const UpdateOptions& options, const auto& accumulate) {
  try {
    UpdateStats stats = accumulate();
    stats.optimizer =
        std::isfinite(stats.loss.loss)
            ? optimizer.step(backend, adapter)
            : OptimizerStep{.gradient_norm = cohort::norm(backend, adapter.gradient())};
    stats.faulty = !std::isfinite(stats.loss.loss + stats.optimizer.gradient_norm);
    if (stats.faulty) {
      stats.faulty_rows = find_faulty_rows(backend, model, adapter, objective, rows, options);
    }
    // Or the rollouts of steps that move nothing would pile up.
    if (auto* const store = dynamic_cast<TokenStore<T>*>(options.activations)) {
      store->retire(adapter);
    }
    return stats;
  } catch (...) {
    adapter.clear_gradient();
    throw;
  }
}

}  // namespace detail

/// `accumulate_gradient`, then an optimiser step. If no row has a gradient, nothing moves. After an
/// error, or a loss or gradient that is not finite, the adapter and the optimiser are as they were,
/// with no gradient.
template <Backend B, class T>
UpdateStats update(B& backend, const Model<T>& model, Adapter<T>& adapter, AdamW<T>& optimizer,
                   const AnyLoss& objective, const std::vector<Experience>& rows,
                   const UpdateOptions& options = {}) {
  return detail::update_with(backend, model, adapter, optimizer, objective, rows, options, [&] {
    return accumulate_gradient(backend, model, adapter, objective, rows, options);
  });
}

}  // namespace cohort
