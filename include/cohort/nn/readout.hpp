// The way from the decoder to the head: the last block's MLP and the final norm, for only those
// rows that predict a token.
#pragma once

#include "cohort/nn/head.hpp"
#include "cohort/nn/mlp_pass.hpp"

namespace cohort::detail {

template <class T>
class ReadoutPass {
 public:
  /// The plan's sources are rows of `hidden`. The model, the plan and its rows must outlive this.
  template <Backend B>
  ReadoutPass(B& backend, const Model<T>& model, const HeadPlan<T>& plan, const HeadRows<T>& rows,
              MatrixView<const T> hidden)
      : model_(&model),
        plan_(&plan),
        rows_(&rows),
        mlp_(model, std::ssize(model.config().layers) - 1, plan.adapters, rows.tokens) {
    mlp_.prepare(backend, gather(backend, hidden, rows.sources));
    output_ = mlp_.finish(backend);
  }

  template <Backend B>
  HeadPass<T> head(B& backend) const {
    return {backend, *model_, *plan_, *rows_,
            weights_of(*model_).final_norm.forward(backend, output_)};
  }

  /// Turns `gradient` from that of the head's rows into that of their sources.
  template <Backend B>
  void backward(B& backend, Matrix<T>& gradient) {
    weights_of(*model_).final_norm.backward(backend, output_, gradient);
    mlp_.backward(backend, gradient);
  }

 private:
  const Model<T>* model_;
  const HeadPlan<T>* plan_;
  const HeadRows<T>* rows_;
  MlpPass<T> mlp_;
  Matrix<T> output_;
};

}  // namespace cohort::detail
