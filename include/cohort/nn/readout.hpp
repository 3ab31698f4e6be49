// The way from the decoder to the head: the last block's MLP and the final norm, for only those
// rows that predict a token.
#pragma once

#include <vector>

#include "cohort/nn/head.hpp"
#include "cohort/nn/mlp.hpp"

namespace cohort::detail {

template <class T>
class ReadoutPass {
 public:
  /// The plan's sources are rows of `hidden`. The model and the plan must outlive this.
  template <Backend B>
  ReadoutPass(B& backend, const Model<T>& model, const HeadPlan<T>& plan,
              MatrixView<const T> hidden)
      : model_(&model), plan_(&plan), mlp_(model, plan.adapters, model.config().layers - 1) {
    mlp_.input = gather(backend, hidden, upload(backend, plan.sources));
    output_ = mlp_.forward(backend);
  }

  template <Backend B>
  HeadPass<T> head(B& backend) const {
    return {backend, *model_, *plan_,
            normalise(backend, *model_, output_, weights_of(*model_).final_norm)};
  }

  /// Turns `gradient` from that of the head's rows into that of their sources.
  template <Backend B>
  void backward(B& backend, Matrix<T>& gradient) {
    normalise_backward(backend, *model_, output_, weights_of(*model_).final_norm, gradient);
    mlp_.backward(backend, gradient);
  }

 private:
  const Model<T>* model_;
  const HeadPlan<T>* plan_;
  MlpPass<T> mlp_;
  Matrix<T> output_;
};

}  // namespace cohort::detail
