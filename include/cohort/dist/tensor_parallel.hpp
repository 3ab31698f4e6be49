// Tensor parallelism: one base model, split over ranks.
#pragma once

#include <utility>

#include "cohort/dist/communicator.hpp"
#include "cohort/model/model.hpp"

namespace cohort {
namespace detail {

template <class T, Backend B, Communicator C>
Model<T> read_shard(B& backend, const C& ranks, const ModelConfig& config,
                    const PartSource& source) {
  ModelWeights<T> weights = read_weights<T>(backend, config, source, {ranks.rank(), ranks.size()});
  if (ranks.size() > 1) {
    weights.sum_shards = [&backend, ranks](View<T> values) { all_reduce(backend, ranks, values); };
  }
  return Model<T>(std::move(weights));
}

}  // namespace detail

/// A model of which each rank keeps some attention heads and some MLP columns. It is used as any
/// other, but every rank must make the same calls with the same inputs, and hold the same adapters.
/// Each then gets the whole result: log-probs, samples and gradients. The backend must stay where
/// it is while the model lives.
template <class T = float, Backend B, Communicator C>
Model<T> split_model(B& backend, const C& ranks, const ModelConfig& config,
                     const TensorSource& source) {
  detail::check_config(config);
  return detail::read_shard<T>(backend, ranks, config, detail::parts_of(source));
}

}  // namespace cohort
