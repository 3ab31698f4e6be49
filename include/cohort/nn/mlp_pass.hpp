// All that a layer does to each token alone, forward and backward: its MLP, any extra part, and its
// scalar.
#pragma once

#include <utility>
#include <vector>

#include "cohort/nn/residual.hpp"

namespace cohort::detail {

/// How many values of a row `MlpPass::for_each_saved` meets.
template <class T>
Index saved_mlp_width(const Model<T>& model, Index layer) {
  Index width = 0;
  for (const PartWeights<T>& mlp : weights_of(model).layers[layer].mlps) {
    width += model.config().hidden + width_of(mlp.inventory.saved);
  }
  return width;
}

template <class T>
class MlpPass {
 public:
  /// Over rows with these adapters and tokens. All that it is given must outlive it.
  MlpPass(const Model<T>& model, Index layer, const std::vector<AdapterRows<T>>& adapters,
          View<const Token> tokens)
      : hidden_(model.config().hidden), scalar_(weights_of(model).layers[layer].scalar) {
    const LayerSpec& spec = model.config().layers[layer];
    parts_.reserve(2);
    for (const PartWeights<T>& weights : weights_of(model).layers[layer].mlps) {
      parts_.push_back({parts_.empty() ? &spec.mlp : &spec.extra.value(),
                        {weights_of(model), weights, adapters, tokens}});
    }
  }

  template <Backend B>
  void prepare(B& backend, Matrix<T> input) {
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      parts_[i].input = i == 0 ? std::exchange(input, {}) : parts_[i - 1].finish(backend);
      parts_[i].prepare(backend);
    }
  }

  /// Calls `f(matrix, width)` for all that backward needs.
  template <class F>
  void for_each_saved(const F& f) {
    for (ResidualPass<T, MlpSpec>& pass : parts_) {
      f(pass.input, hidden_);
      for (const Values& saved : pass.part.inventory().saved) {
        f(pass.part[saved.name], saved.width);
      }
    }
  }

  /// Stands for `prepare`, once the caller has filled that in.
  template <Backend B>
  void restore(B& backend) {
    for (ResidualPass<T, MlpSpec>& pass : parts_) {
      pass.restore(backend);
    }
  }

  template <Backend B>
  Matrix<T> finish(B& backend) {
    Matrix<T> output = parts_.back().finish(backend);
    scale_values(backend, output, scalar_);
    return output;
  }

  /// Adds to the adapters' gradients, and turns `gradient` from the output's into the input's.
  template <Backend B>
  void backward(B& backend, Matrix<T>& gradient) {
    scale_values(backend, gradient, scalar_);
    for (std::size_t i = parts_.size(); i-- > 0;) {
      parts_[i].backward(backend, gradient);
    }
  }

 private:
  Index hidden_;
  T scalar_;
  std::vector<ResidualPass<T, MlpSpec>> parts_;
};

}  // namespace cohort::detail
