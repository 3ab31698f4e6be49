// A frozen base model in a backend's memory.
#pragma once

#include <memory>
#include <utility>

#include "cohort/model/read_weights.hpp"

namespace cohort {

/// A decoder that computes in `T`, float or double. It never changes, and copies share it. Use it
/// with the backend that made it.
template <class T = float>
class Model {
 public:
  template <Backend B>
  Model(B& backend, const ModelConfig& config, const TensorSource& source) {
    detail::check_config(config);
    weights_ = std::make_shared<const detail::ModelWeights<T>>(
        detail::read_weights<T>(backend, config, detail::parts_of(source)));
  }

  /// For the library's own use.
  explicit Model(detail::ModelWeights<T> weights)
      : weights_(std::make_shared<const detail::ModelWeights<T>>(std::move(weights))) {}

  const ModelConfig& config() const { return weights_->config; }

  /// For the library's own use.
  friend const detail::ModelWeights<T>& weights_of(const Model& model) { return *model.weights_; }

 private:
  std::shared_ptr<const detail::ModelWeights<T>> weights_;
};

}  // namespace cohort
