// The way from the decoder to the head: the last block's MLP and the final norm, for only those
// rows that predict a token.
#pragma once

#include <vector>

#include "cohort/nn/head.hpp"
#include "cohort/nn/mlp_pass.hpp"

namespace cohort::detail {

template <class T>
class ReadoutPass {
 public:
  /// The plan's sources are rows of `hidden`, and were computed from `tokens`, one for each. The
  /// model and the plan must outlive this.
  template <Backend B>
  ReadoutPass(B& backend, const Model<T>& model, const HeadPlan<T>& plan,
              MatrixView<const T> hidden, const std::vector<Token>& tokens)
      : model_(&model),
        plan_(&plan),
        tokens_(model.config().layers.back().extra ? upload(backend, tokens) : Buffer<Token>()),
        mlp_(model, std::ssize(model.config().layers) - 1, plan.adapters, view(tokens_)) {
    mlp_.prepare(backend, gather(backend, hidden, upload(backend, plan.sources)));
    output_ = mlp_.finish(backend);
  }

  template <Backend B>
  HeadPass<T> head(B& backend) const {
    return {backend, *model_, *plan_, weights_of(*model_).final_norm.forward(backend, output_)};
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
  Buffer<Token> tokens_;
  MlpPass<T> mlp_;
  Matrix<T> output_;
};

}  // namespace cohort::detail
