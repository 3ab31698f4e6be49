// An update whose rows lie on several ranks, each with the same adapter and optimiser.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "cohort/dist/communicator.hpp"
#include "cohort/train/update.hpp"

namespace cohort {
namespace detail {

/// The part of UpdateStats that is added up over ranks, as plain bytes.
struct RankStats {
  LossStats loss;
  double logprob_gap_max;
  Index computed_tokens;
  Index reused_tokens;
  Index compared_tokens;
  Index recomputed_tokens;
};

/// Every rank's result of `work`. An InputError on any rank is thrown on all, so that none is left
/// waiting for another.
template <Backend B, Communicator C, class F>
auto on_every_rank(B& backend, const C& ranks, const F& work) {
  struct Outcome {
    decltype(work()) result{};
    bool failed = false;
    char message[400] = {};
  } own;
  try {
    own.result = work();
  } catch (const InputError& error) {
    if (ranks.size() == 1) {
      throw;
    }
    own.failed = true;
    std::string_view(error.what()).copy(own.message, sizeof(own.message) - 1);
  }
  std::vector<decltype(work())> results;
  for (const Outcome& outcome : all_gather(backend, ranks, own)) {
    require(!outcome.failed, "rank ", results.size(), ": ", outcome.message);
    results.push_back(outcome.result);
  }
  return results;
}

}  // namespace detail

/// Gives every rank the sum of the ranks' gradients, in one all-reduce. If none has a gradient,
/// none gets one.
template <Backend B, Communicator C, class T>
void sum_gradients(B& backend, const C& ranks, Adapter<T>& adapter) {
  struct State {
    Index parameters;
    Index version;
    Index gradient;
  };
  const std::vector<State> states =
      all_gather(backend, ranks,
                 State{adapter.parameters().size(), adapter.version(), adapter.gradient().size()});
  for (const State& state : states) {
    require(state.parameters == states[0].parameters && state.version == states[0].version,
            "data parallel: the adapter of rank ", &state - states.data(), " has ",
            state.parameters, " parameters at version ", state.version, ", but rank 0's has ",
            states[0].parameters, " at version ", states[0].version);
  }
  if (std::ranges::any_of(states, [](const State& state) { return state.gradient > 0; })) {
    all_reduce(backend, ranks, adapter.edit_gradient(backend));
  }
}

/// `accumulate_gradient` over the rows of all ranks. Each passes its own `rows`, which may be none
/// or only placeholders, and gets the gradient and the statistics of the whole step. Bad rows on
/// one rank are an InputError on all. After an error the adapter has no gradient.
template <Backend B, Communicator C, class T>
UpdateStats accumulate_gradient(B& backend, const C& ranks, const Model<T>& model,
                                Adapter<T>& adapter, const AnyLoss& objective,
                                const std::vector<Experience>& rows, UpdateOptions options = {}) {
  try {
    Denominators counts;
    for (const Denominators& share : detail::on_every_rank(backend, ranks, [&] {
           check(rows);
           return count_denominators(rows);
         })) {
      counts += share;
    }
    options.loss.denominators = options.loss.denominators.value_or(counts);
    if (ranks.rank() > 0) {
      adapter.clear_gradient();  // all hold what earlier calls added, and it must count once
    }
    UpdateStats stats;
    for (const detail::RankStats& share : detail::on_every_rank(backend, ranks, [&] {
           UpdateStats own = accumulate_gradient(backend, model, adapter, objective, rows, options);
           stats.scores = std::move(own.scores);
           return detail::RankStats{own.loss,          own.logprob_gap_max, own.computed_tokens,
                                    own.reused_tokens, own.compared_tokens, own.recomputed_tokens};
         })) {
      const double gap = share.logprob_gap_max;
      stats.logprob_gap_max = std::isnan(gap) ? gap : std::max(stats.logprob_gap_max, gap);
      stats.loss += share.loss;
      stats.computed_tokens += share.computed_tokens;
      stats.reused_tokens += share.reused_tokens;
      stats.compared_tokens += share.compared_tokens;
      stats.recomputed_tokens += share.recomputed_tokens;
    }
    sum_gradients(backend, ranks, adapter);
    return stats;
  } catch (...) {
    adapter.clear_gradient();
    throw;
  }
}

/// `update` over the rows of all ranks. Every rank takes the same step, to the bit. A fault on
/// one rank skips it on all, and each lists its own `faulty_rows`.
template <Backend B, Communicator C, class T>
UpdateStats update(B& backend, const C& ranks, const Model<T>& model, Adapter<T>& adapter,
                   AdamW<T>& optimizer, const AnyLoss& objective,
                   const std::vector<Experience>& rows, const UpdateOptions& options = {}) {
  return detail::update_with(backend, model, adapter, optimizer, objective, rows, options, [&] {
    return accumulate_gradient(backend, ranks, model, adapter, objective, rows, options);
  });
}

}  // namespace cohort
