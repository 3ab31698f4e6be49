// The gated MLP, forward and backward: down(activation(gate(x)) · up(x)).
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "cohort/nn/part.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort::detail {

/// Goes through the activation and the site `down`.
template <Backend B, class T>
Matrix<T> activate(B& backend, ops::Activation activation, PartPass<T>& part, std::string_view down,
                   MatrixView<const T> addend) {
  return part.project(backend, down,
                      {.x = part["gate"].view(), .up = part["up"].view(), .activation = activation},
                      addend);
}

/// Its backward. The gate and up become their gradients.
template <Backend B, class T>
void activate_back(B& backend, ops::Activation activation, PartPass<T>& part, std::string_view down,
                   const Matrix<T>& d_out) {
  Matrix<T> d_active = shaped_like(backend, part["gate"]);
  Matrix<T> active = shaped_like(backend, d_active);
  run(backend, ops::Swiglu<T>{part["gate"].flat(), part["up"].flat(), active.flat(), activation});
  part.project_back(backend, down, active, d_out, d_active, false);
  run(backend,
      ops::SwigluBackward<T>{d_active.flat(), part["gate"].flat(), part["up"].flat(), activation});
}

template <Backend B, class T>
void prepare_part(B& backend, const GatedMlpSpec&, PartPass<T>& part,
                  const ops::LinearInput<T>& x) {
  std::vector<Matrix<T>> both = part.project_all(backend, {"gate_proj", "up_proj"}, x);
  part["gate"] = std::move(both[0]);
  part["up"] = std::move(both[1]);
}

template <Backend B, class T>
void restore_part(B&, const GatedMlpSpec&, PartPass<T>&) {}

template <Backend B, class T>
Matrix<T> finish_part(B& backend, const GatedMlpSpec& spec, PartPass<T>& part,
                      MatrixView<const T> addend) {
  return activate(backend, spec.activation, part, "down_proj", addend);
}

template <Backend B, class T>
void backward_part(B& backend, const GatedMlpSpec& spec, PartPass<T>& part, const Matrix<T>& x,
                   const Matrix<T>& d_out, Matrix<T>& d_x) {
  activate_back(backend, spec.activation, part, "down_proj", d_out);
  part.project_back(backend, "gate_proj", x, part["gate"], d_x, false);
  part.project_back(backend, "up_proj", x, part["up"], d_x, true);
}

}  // namespace cohort::detail
