// The gated MLP, forward and backward: down(activation(gate(x)) · up(x)).
#pragma once

#include "cohort/nn/part.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort::detail {

template <Backend B, class T>
Matrix<T> activate(B& backend, const GatedMlpSpec& spec, PartPass<T>& part) {
  Matrix<T> active = shaped_like(backend, part["gate"]);
  run(backend,
      ops::Swiglu<T>{part["gate"].flat(), part["up"].flat(), active.flat(), spec.activation});
  return active;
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
  return part.project(backend, "down_proj", activate(backend, spec, part));
}

template <Backend B, class T>
void backward_part(B& backend, const GatedMlpSpec& spec, PartPass<T>& part, const Matrix<T>& x,
                   const Matrix<T>& d_out, Matrix<T>& d_x) {
  Matrix<T>& gate = part["gate"];
  Matrix<T>& up = part["up"];
  Matrix<T> d_active = shaped_like(backend, gate);
  part.project_back(backend, "down_proj", activate(backend, spec, part), d_out, d_active, false);
  // The gate and up become their own gradients.
  run(backend, ops::SwigluBackward<T>{d_active.flat(), gate.flat(), up.flat(), spec.activation});
  part.project_back(backend, "gate_proj", x, gate, d_x, false);
  part.project_back(backend, "up_proj", x, up, d_x, true);
}

}  // namespace cohort::detail
