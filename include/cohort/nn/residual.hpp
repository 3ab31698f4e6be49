// One part on the residual stream, forward and backward. Either norm may be absent.
//
//     output = input + scale · output_norm(part(input_norm(input)))
//
// A model that is split over ranks adds up their shares once in each direction.
#pragma once

#include <utility>
#include <variant>

#include "cohort/nn/attention.hpp"
#include "cohort/nn/delta_net.hpp"
#include "cohort/nn/experts.hpp"
#include "cohort/nn/gated_mlp.hpp"
#include "cohort/nn/layer_embedding.hpp"
#include "cohort/nn/short_convolution.hpp"

namespace cohort::detail {

/// `Spec` is MixerSpec or MlpSpec.
template <class T, class Spec>
struct ResidualPass {
  const Spec* spec;
  PartPass<T> part;
  Matrix<T> input{};  // [rows, hidden]

  /// From the input to all that the part's own backward needs.
  template <Backend B>
  void prepare(B& backend) {
    const FrozenNorm<T>& norm = part.weights().input_norm;
    const ops::LinearInput<T> x{input.view(), view(norm.weight), norm.epsilon};
    std::visit([&](const auto& own) { prepare_part(backend, own, part, x); }, *spec);
  }

  /// Stands for `prepare`, once the part has its state and its saved values.
  template <Backend B>
  void restore(B& backend) {
    std::visit([&](const auto& own) { restore_part(backend, own, part); }, *spec);
  }

  /// The output, after `prepare`.
  template <Backend B>
  Matrix<T> finish(B& backend) {
    if (adds_output_as_it_is() && part.model().shard.ranks == 1) {
      return parts_output(backend, input.view());
    }
    Matrix<T> output = parts_output(backend);
    if (const FrozenNorm<T>& norm = part.weights().output_norm; !norm.empty()) {
      part["output"] = std::exchange(output, norm.forward(backend, output));
    }
    scale_values(backend, output, part.inventory().output_scale);
    run(backend, ops::Add<T>{output.view(), input.view()});
    return output;
  }

  /// Adds to the adapters' gradients. If `to_input`, it turns `gradient` from the output's into the
  /// input's.
  template <Backend B>
  void backward(B& backend, Matrix<T>& gradient, bool to_input = true) {
    Matrix<T> room;
    Matrix<T> gradient_room;
    const Matrix<T>& x = normed(backend, room);
    const Matrix<T>& d_out = parts_gradient(backend, gradient, gradient_room);
    Matrix<T> d_x = to_input ? shaped_like(backend, x) : Matrix<T>();
    std::visit([&](const auto& own) { backward_part(backend, own, part, x, d_out, d_x); }, *spec);
    if (to_input) {
      part.sum_shards(d_x);
      if (const FrozenNorm<T>& norm = part.weights().input_norm; !norm.empty()) {
        norm.backward(backend, input, d_x);
      }
      run(backend, ops::Add<T>{gradient.view(), d_x.view()});
    }
  }

 private:
  bool adds_output_as_it_is() const {
    return part.weights().output_norm.empty() && part.inventory().output_scale == 1;
  }

  template <Backend B>
  const Matrix<T>& normed(B& backend, Matrix<T>& room) const {
    const FrozenNorm<T>& norm = part.weights().input_norm;
    return norm.empty() ? input : room = norm.forward(backend, input);
  }

  template <Backend B>
  Matrix<T> parts_output(B& backend, MatrixView<const T> addend = {}) {
    Matrix<T> output =
        std::visit([&](const auto& own) { return finish_part(backend, own, part, addend); }, *spec);
    part.sum_shards(output);
    return output;
  }

  template <Backend B>
  const Matrix<T>& parts_gradient(B& backend, const Matrix<T>& gradient, Matrix<T>& room) {
    if (adds_output_as_it_is()) {
      return gradient;
    }
    room = copy_of(backend, gradient);
    scale_values(backend, room, part.inventory().output_scale);
    if (const FrozenNorm<T>& norm = part.weights().output_norm; !norm.empty()) {
      if (part["output"].empty()) {  // the pass was computed again, and only prepared
        part["output"] = parts_output(backend);
      }
      norm.backward(backend, part["output"], room);
    }
    return room;
  }
};

}  // namespace cohort::detail
