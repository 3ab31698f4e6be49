// Half of a block, forward and backward: output = input + part(norm(input)). A model that is split
// over ranks adds up their shares once in each direction.
#pragma once

#include <variant>

#include "cohort/nn/attention.hpp"
#include "cohort/nn/gated_mlp.hpp"

namespace cohort::detail {

/// `Spec` is MixerSpec or MlpSpec.
template <class T, class Spec>
struct ResidualPass {
  const Spec* spec;
  PartPass<T> part;
  Matrix<T> input{};  // [rows, hidden]

  /// From the input to all that backward needs.
  template <Backend B>
  void prepare(B& backend) {
    const Matrix<T> normed = part.input_norm().forward(backend, input);
    std::visit([&](const auto& own) { prepare_part(backend, own, part, normed); }, *spec);
  }

  /// Stands for `prepare`, once the part has its state and its saved values.
  template <Backend B>
  void restore(B& backend) {
    std::visit([&](const auto& own) { restore_part(backend, own, part); }, *spec);
  }

  /// The output, after `prepare`.
  template <Backend B>
  Matrix<T> finish(B& backend) {
    Matrix<T> output =
        std::visit([&](const auto& own) { return finish_part(backend, own, part); }, *spec);
    part.sum_shards(output);
    run(backend, ops::Add<T>{output.view(), input.view()});
    return output;
  }

  /// Adds to the adapters' gradients. If `to_input`, it turns `gradient` from the output's into the
  /// input's.
  template <Backend B>
  void backward(B& backend, Matrix<T>& gradient, bool to_input = true) {
    const Matrix<T> normed = part.input_norm().forward(backend, input);
    Matrix<T> d_normed = to_input ? shaped_like(backend, normed) : Matrix<T>();
    std::visit(
        [&](const auto& own) { backward_part(backend, own, part, normed, gradient, d_normed); },
        *spec);
    if (to_input) {
      part.sum_shards(d_normed);
      part.input_norm().backward(backend, input, d_normed);
      run(backend, ops::Add<T>{gradient.view(), d_normed.view()});
    }
  }
};

/// A layer's second half, over rows with these adapters.
template <class T>
ResidualPass<T, MlpSpec> mlp_pass(const Model<T>& model, Index layer,
                                  const std::vector<AdapterRows<T>>& adapters) {
  const ModelWeights<T>& weights = weights_of(model);
  return {&model.config().layers[layer].mlp, {weights, weights.layers[layer].mlp, adapters}};
}

}  // namespace cohort::detail
