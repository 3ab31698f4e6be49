// What a model holds in a backend's memory.
#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "cohort/model/frozen.hpp"
#include "cohort/model/listing.hpp"
#include "cohort/model/norm.hpp"

namespace cohort::detail {

template <class T>
struct Projection {
  Site site;
  Frozen weight;
  Buffer<T> bias;  // for experts, a row for each, and zeros for another rank's
  FrozenStack experts{};
};

template <class T>
struct PartWeights {
  Inventory inventory;
  FrozenNorm<T> input_norm;  // this and the next may be empty
  FrozenNorm<T> output_norm;
  Frozen table{};
  std::map<std::string_view, FrozenNorm<T>> norms{};
  std::map<std::string_view, Buffer<T>> tensors{};
  Index first_carried = 0;                    // among the values that the whole model carries
  std::map<std::string_view, Index> sites{};  // their places among the model's projections
  Index rotations = 0;                        // the place of its table among the model's
  Index query_rotations = 0;
};

template <class T>
struct LayerWeights {
  PartWeights<T> mixer;
  std::vector<PartWeights<T>> mlps{};
  T scalar = 1;
};

template <class T>
struct ModelWeights {
  ModelConfig config;  // of the whole model
  Shard shard;
  Frozen embedding;
  FrozenNorm<T> final_norm;
  std::vector<Projection<T>> projections{};  // by Site::index, so the head is the last
  std::vector<LayerWeights<T>> layers{};
  std::vector<RotationTable<T>> rotations{};  // parts with the same angles share one
  Index carried = 0;                          // values of a sequence, in all the recurrent layers

  /// Adds up values in the backend's memory over the ranks that share the model, in place.
  std::function<void(View<T>)> sum_shards = [](View<T>) {};
};

}  // namespace cohort::detail
