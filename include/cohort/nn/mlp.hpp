// The second half of a block, forward and backward: output = input + mlp(norm(input)).
#pragma once

#include "cohort/nn/layer.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort::detail {

template <class T>
class MlpPass : public LayerPass<T> {
 public:
  using LayerPass<T>::LayerPass;

  Matrix<T> input;  // [rows, hidden]
  Matrix<T> gate;   // [rows, intermediate]
  Matrix<T> up;

  /// From the input to the gate and up, which are all that backward needs.
  template <Backend B>
  void prepare(B& backend) {
    const Matrix<T> normed = normalise(backend, this->model(), input, this->norms().mlp);
    gate = this->project(backend, Linear::gate, normed);
    up = this->project(backend, Linear::up, normed);
  }

  template <Backend B>
  Matrix<T> forward(B& backend) {
    prepare(backend);
    Matrix<T> output = this->project(backend, Linear::down, activate(backend));
    this->sum_shards(output);
    run(backend, ops::Add<T>{output.view(), input.view()});
    return output;
  }

  /// Adds to the adapters' gradients, and turns `gradient` from the output's into the input's.
  template <Backend B>
  void backward(B& backend, Matrix<T>& gradient) {
    Matrix<T> d_active = shaped_like(backend, gate);
    this->project_back(backend, Linear::down, activate(backend), gradient, d_active, false);
    run(backend, ops::SwigluBackward<T>{d_active.flat(), gate.flat(), up.flat()});

    const Matrix<T> normed = normalise(backend, this->model(), input, this->norms().mlp);
    Matrix<T> d_normed = shaped_like(backend, normed);
    this->project_back(backend, Linear::gate, normed, gate, d_normed, false);
    this->project_back(backend, Linear::up, normed, up, d_normed, true);
    this->sum_shards(d_normed);
    normalise_backward(backend, this->model(), input, this->norms().mlp, d_normed);
    run(backend, ops::Add<T>{gradient.view(), d_normed.view()});
  }

 private:
  template <Backend B>
  Matrix<T> activate(B& backend) const {
    Matrix<T> active = shaped_like(backend, gate);
    run(backend, ops::Swiglu<T>{gate.flat(), up.flat(), active.flat()});
    return active;
  }
};

}  // namespace cohort::detail
