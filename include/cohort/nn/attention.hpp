// Attention, forward and backward: output(attend(rope(query(x)), rope(key(x)), value(x))).
#pragma once

#include <utility>

#include "cohort/nn/part.hpp"
#include "cohort/ops/rope.hpp"

namespace cohort::detail {

template <Backend B, class T>
void rotate_heads(B& backend, const AttentionSpec& spec, PartPass<T>& part, Matrix<T>& x,
                  bool inverse = false) {
  if (spec.rotated() > 0) {
    run(backend, ops::Rope<T>{x.view(), part.rotations(), inverse, spec.head_size});
  }
}

template <class T>
ops::AttentionInput<T> attention_input(const AttentionSpec& spec, PartPass<T>& part) {
  return {.queries = part["queries"].view(),
          .keys = part.state("keys").view(),
          .values = part.state("values").view(),
          .head_size = spec.head_size,
          .spans = view(part.rows().spans),
          .row_spans = view(part.rows().row_spans),
          .slots = view(part.rows().slots),
          .window = spec.window,
          .score_scale = static_cast<T>(spec.scale),
          .softcap = static_cast<T>(spec.softcap)};
}

template <Backend B, class T>
void prepare_part(B& backend, const AttentionSpec& spec, PartPass<T>& part, const Matrix<T>& x) {
  Matrix<T>& queries = part["queries"];  // [rows, heads · head size]
  Matrix<T>& keys = part["keys"];        // [rows, key heads · head size]
  queries = part.project(backend, "q_proj", x);
  keys = part.project(backend, "k_proj", x);
  part["values"] = part.project(backend, "v_proj", x);
  if (spec.qk_norm) {
    part["raw_queries"] = std::exchange(queries, part.norm("q_norm").forward(backend, queries));
    part["raw_keys"] = std::exchange(keys, part.norm("k_norm").forward(backend, keys));
  }
  rotate_heads(backend, spec, part, queries);
  rotate_heads(backend, spec, part, keys);
  part.cache_state(backend);
  part["attended"] = shaped_like(backend, queries);
  part["log_sums"] = Matrix<T>(backend, x.rows(), queries.columns() / spec.head_size);
  run(backend, ops::Attention<T>{attention_input(spec, part), part["attended"].view(),
                                 part["log_sums"].view()});
}

template <Backend B, class T>
void restore_part(B& backend, const AttentionSpec& spec, PartPass<T>& part) {
  if (spec.qk_norm) {
    part["queries"] = part.norm("q_norm").forward(backend, part["raw_queries"]);
    rotate_heads(backend, spec, part, part["queries"]);
  }
}

template <Backend B, class T>
Matrix<T> finish_part(B& backend, const AttentionSpec&, PartPass<T>& part) {
  return part.project(backend, "o_proj", part["attended"]);
}

template <Backend B, class T>
void backward_part(B& backend, const AttentionSpec& spec, PartPass<T>& part, const Matrix<T>& x,
                   const Matrix<T>& d_out, Matrix<T>& d_x) {
  Matrix<T> d_attended = shaped_like(backend, part["attended"]);
  part.project_back(backend, "o_proj", part["attended"], d_out, d_attended, false);

  Matrix<T> deltas = shaped_like(backend, part["log_sums"]);
  Matrix<T> d_queries = shaped_like(backend, part["queries"]);
  Matrix<T> d_keys = shaped_like(backend, part["keys"]);
  Matrix<T> d_values = shaped_like(backend, part["values"]);
  run(backend, ops::AttentionBackward<T>{attention_input(spec, part), part["attended"].view(),
                                         part["log_sums"].view(), d_attended.view(), deltas.view(),
                                         d_queries.view(), d_keys.view(), d_values.view()});
  rotate_heads(backend, spec, part, d_queries, true);
  rotate_heads(backend, spec, part, d_keys, true);
  if (spec.qk_norm) {
    part.norm("q_norm").backward(backend, part["raw_queries"], d_queries);
    part.norm("k_norm").backward(backend, part["raw_keys"], d_keys);
  }
  part.project_back(backend, "q_proj", x, d_queries, d_x, false);
  part.project_back(backend, "k_proj", x, d_keys, d_x, true);
  part.project_back(backend, "v_proj", x, d_values, d_x, true);
}

}  // namespace cohort::detail
