// The gated MLP, forward and backward: down(activation(gate(x)) · up(x)).
#pragma once

#include <string_view>

#include "cohort/nn/part.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort::detail {

template <Backend B, class T>
Matrix<T> activate(B& backend, ops::Activation activation, PartPass<T>& part) {
  Matrix<T> active = shaped_like(backend, part["gate"]);
  run(backend, ops::Swiglu<T>{part["gate"].flat(), part["up"].flat(), active.flat(), activation});
  return active;
}

/// Goes back through the site `down` and the activation. The gate and up become their gradients.
template <Backend B, class T>
void activate_back(B& backend, ops::Activation activation, PartPass<T>& part, std::string_view down,
                   const Matrix<T>& d_out) {
  Matrix<T> d_active = shaped_like(backend, part["gate"]);
  part.project_back(backend, down, activate(backend, activation, part), d_out, d_active, false);
  run(backend,
      ops::SwigluBackward<T>{d_active.flat(), part["gate"].flat(), part["up"].flat(), activation});
}

template <Backend B, class T>
void prepare_part(B& backend, const GatedMlpSpec&, PartPass<T>& part, const Matrix<T>& x) {
  part["gate"] = part.project(backend, "gate_proj", x);
  part["up"] = part.project(backend, "up_proj", x);
}

template <Backend B, class T>
void restore_part(B&, const GatedMlpSpec&, PartPass<T>&) {}

template <Backend B, class T>
Matrix<T> finish_part(B& backend, const GatedMlpSpec& spec, PartPass<T>& part) {
  return part.project(backend, "down_proj", activate(backend, spec.activation, part));
}

template <Backend B, class T>
void backward_part(B& backend, const GatedMlpSpec& spec, PartPass<T>& part, const Matrix<T>& x,
                   const Matrix<T>& d_out, Matrix<T>& d_x) {
  activate_back(backend, spec.activation, part, "down_proj", d_out);
  part.project_back(backend, "gate_proj", x, part["gate"], d_x, false);
  part.project_back(backend, "up_proj", x, part["up"], d_x, true);
}

}  // namespace cohort::detail
