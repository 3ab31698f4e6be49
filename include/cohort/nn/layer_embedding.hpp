// Per-layer embeddings, forward and backward: projection(activation(gate(x)) · up), where
//
//     up = (norm(model_projection(embedding) / √hidden) + table[token] · √width) / √2
#pragma once

#include <cmath>
#include <utility>

#include "cohort/nn/gated_mlp.hpp"

namespace cohort::detail {

template <Backend B, class T>
void restore_part(B& backend, const LayerEmbeddingSpec& spec, PartPass<T>& part) {
  Matrix<T>& up = part["up"];
  up = narrow_columns(backend,
                      part.norm("per_layer_projection_norm").forward(backend, part["projected"]),
                      own_columns(spec.width, part.model().shard));
  Matrix<T> looked_up = shaped_like(backend, up);
  part.weights().table.look_up(backend, part.tokens(), looked_up.view());
  scale_values(backend, looked_up, std::sqrt(spec.width));
  run(backend, ops::Add<T>{up.view(), looked_up.view()});
  scale_values(backend, up, std::sqrt(0.5));
}

template <Backend B, class T>
void prepare_part(B& backend, const LayerEmbeddingSpec& spec, PartPass<T>& part,
                  const ops::LinearInput<T>& x) {
  part["gate"] = part.project(backend, "per_layer_input_gate", x);
  part["projected"] = part.project(backend, "per_layer_model_projection",
                                   {embed(backend, part.model(), part.tokens()).view()});
  scale_values(backend, part["projected"], 1 / std::sqrt(x.x.columns));
  restore_part(backend, spec, part);
}

template <Backend B, class T>
Matrix<T> finish_part(B& backend, const LayerEmbeddingSpec& spec, PartPass<T>& part,
                      MatrixView<const T> addend) {
  return activate(backend, spec.activation, part, "per_layer_projection", addend);
}

template <Backend B, class T>
void backward_part(B& backend, const LayerEmbeddingSpec& spec, PartPass<T>& part,
                   const Matrix<T>& x, const Matrix<T>& d_out, Matrix<T>& d_x) {
  activate_back(backend, spec.activation, part, "per_layer_projection", d_out);
  part.project_back(backend, "per_layer_input_gate", x, part["gate"], d_x, false);

  Matrix<T> d_projected = widen_columns(backend, std::move(part["up"]),
                                        own_columns(spec.width, part.model().shard), spec.width);
  part.norm("per_layer_projection_norm").backward(backend, part["projected"], d_projected);
  scale_values(backend, d_projected, std::sqrt(0.5) / std::sqrt(x.columns()));
  Matrix<T> unwanted;  // the embeddings are frozen
  part.project_back(backend, "per_layer_model_projection",
                    embed(backend, part.model(), part.tokens()), d_projected, unwanted, false);
}

}  // namespace cohort::detail
