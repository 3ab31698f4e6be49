// Attention, forward and backward: output(attend(rope(query(x)), rope(key(x)), value(x))).
#pragma once

#include <string_view>
#include <utility>

#include "cohort/nn/part.hpp"
#include "cohort/ops/rope.hpp"

namespace cohort::detail {

/// The queries or the keys, which go the same way from their projection to attention.
struct HeadsKind {
  std::string_view raw;
  std::string_view norm;
  bool queries;

  Stretch own_columns(const AttentionSpec& spec, Shard shard) const {
    const auto [heads, key_heads] = own_heads(spec, shard);
    return (queries ? heads : key_heads) * spec.head_size;
  }
};

inline constexpr HeadsKind kQueryHeads{"raw_queries", "q_norm", true};
inline constexpr HeadsKind kKeyHeads{"raw_keys", "k_norm", false};

template <Backend B, class T>
Matrix<T> norm_and_rotate(B& backend, const AttentionSpec& spec, PartPass<T>& part,
                          const HeadsKind& kind, Matrix<T> x) {
  if (spec.qk_norm) {
    part[kind.raw] = std::move(x);
    x = narrow_columns(backend, part.norm(kind.norm).forward(backend, part[kind.raw]),
                       kind.own_columns(spec, part.model().shard));
  }
  if (spec.rotated() > 0) {
    run(backend, ops::Rope<T>{x.view(), part.rotations(kind.queries), false, spec.head_size});
  }
  return x;
}

template <Backend B, class T>
void norm_and_rotate_back(B& backend, const AttentionSpec& spec, PartPass<T>& part,
                          const HeadsKind& kind, Matrix<T>& gradient) {
  if (spec.rotated() > 0) {
    run(backend, ops::Rope<T>{gradient.view(), part.rotations(kind.queries), true, spec.head_size});
  }
  if (spec.qk_norm) {
    gradient = widen_columns(backend, std::move(gradient),
                             kind.own_columns(spec, part.model().shard), part[kind.raw].columns());
    part.norm(kind.norm).backward(backend, part[kind.raw], gradient);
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
          .slots = part.rows().slots_in(spec.window).slots,
          .window = spec.window,
          .score_scale = static_cast<T>(spec.scale),
          .softcap = static_cast<T>(spec.softcap)};
}

template <Backend B, class T>
void prepare_part(B& backend, const AttentionSpec& spec, PartPass<T>& part, const Matrix<T>& x) {
  Matrix<T>& queries = part["queries"];  // [rows, heads · head size]
  queries = norm_and_rotate(backend, spec, part, kQueryHeads, part.project(backend, "q_proj", x));
  if (spec.keys_from < 0) {
    Matrix<T> keys = part.project(backend, "k_proj", x);  // [rows, key heads · head size]
    Matrix<T>& values = part["values"];
    values = spec.values_from_keys ? copy_of(backend, keys) : part.project(backend, "v_proj", x);
    if (spec.value_norm) {
      part["raw_values"] = std::exchange(values, part.norm("v_norm").forward(backend, values));
    }
    part["keys"] = norm_and_rotate(backend, spec, part, kKeyHeads, std::move(keys));
    part.cache_state(backend);
  }
  part["attended"] = shaped_like(backend, queries);
  part["log_sums"] = Matrix<T>(backend, x.rows(), queries.columns() / spec.head_size);
  run(backend, ops::Attention<T>{attention_input(spec, part), part["attended"].view(),
                                 part["log_sums"].view()});
}

template <Backend B, class T>
void restore_part(B& backend, const AttentionSpec& spec, PartPass<T>& part) {
  if (spec.qk_norm) {
    part["queries"] =
        norm_and_rotate(backend, spec, part, kQueryHeads, std::move(part[kQueryHeads.raw]));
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
  Matrix<T> d_keys = shaped_like(backend, part.state("keys"));
  Matrix<T> d_values = shaped_like(backend, part.state("values"));
  run(backend, ops::AttentionBackward<T>{attention_input(spec, part), part["attended"].view(),
                                         part["log_sums"].view(), d_attended.view(), deltas.view(),
                                         d_queries.view(), d_keys.view(), d_values.view()});
  norm_and_rotate_back(backend, spec, part, kQueryHeads, d_queries);
  part.project_back(backend, "q_proj", x, d_queries, d_x, false);
  part.gather_gradient(backend, "keys", d_keys);
  part.gather_gradient(backend, "values", d_values);
  if (spec.keys_from >= 0) {
    return;
  }
  norm_and_rotate_back(backend, spec, part, kKeyHeads, d_keys);
  if (spec.value_norm) {
    part.norm("v_norm").backward(backend, part["raw_values"], d_values);
  }
  if (spec.values_from_keys) {
    run(backend, ops::Add<T>{d_keys.view(), d_values.view()});
  }
  part.project_back(backend, "k_proj", x, d_keys, d_x, true);
  if (!spec.values_from_keys) {
    part.project_back(backend, "v_proj", x, d_values, d_x, true);
  }
}

}  // namespace cohort::detail
