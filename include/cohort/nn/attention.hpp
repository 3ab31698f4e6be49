// Attention, forward and backward: output(attend(rope(query(x)), rope(key(x)), value(x))).
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "cohort/nn/part.hpp"
#include "cohort/ops/prepare_heads.hpp"
#include "cohort/ops/sinks.hpp"

namespace cohort::detail {

/// The queries, the keys or the values, which go the same way from their projection to attention.
struct HeadsKind {
  std::string_view name;
  std::string_view raw;
  std::string_view norm;

  bool is_queries() const { return name == "queries"; }
  bool is_values() const { return name == "values"; }

  Stretch own_columns(const AttentionSpec& spec, Shard shard) const {
    const auto [heads, key_heads] = own_heads(spec, shard);
    return (is_queries() ? heads : key_heads) * spec.head_size;
  }
};

inline constexpr HeadsKind kQueryHeads{"queries", "raw_queries", "q_norm"};
inline constexpr HeadsKind kKeyHeads{"keys", "raw_keys", "k_norm"};
inline constexpr HeadsKind kValueHeads{"values", "raw_values", "v_norm"};

/// Takes over a projection's output, and says what is left for PrepareHeads to do with it.
template <Backend B, class T>
ops::Heads<T, RoundedState<B>> take_heads(B& backend, const AttentionSpec& spec, PartPass<T>& part,
                                          const HeadsKind& kind, Matrix<T> x) {
  ops::Heads<T, RoundedState<B>> heads;
  if (kind.is_values() ? spec.value_norm : spec.qk_norm) {
    const FrozenNorm<T>& norm = part.norm(kind.norm);
    const Matrix<T>& raw = part[kind.raw] = std::exchange(x, {});
    if (norm.weight.size() == spec.head_size) {
      heads = {raw.view(), view(norm.weight), norm.epsilon};
      x = shaped_like(backend, raw);
    } else {
      x = narrow_columns(backend, norm.forward(backend, raw),
                         kind.own_columns(spec, part.model().shard));
    }
  }
  heads.out = (part[kind.name] = std::move(x)).view();
  if (heads.norm.empty()) {
    heads.x = heads.out;
  }
  if (!kind.is_values() && spec.rotated() > 0) {
    heads.rotations = part.rotations(kind.is_queries());
  }
  if (CachedState<T>* cache = kind.is_queries() ? nullptr : part.cache(kind.name)) {
    heads.cache = cache->full.view();
    heads.rounded_cache = cache->template rounded<B>().view();
  }
  return heads;
}

template <Backend B, class T>
void norm_and_rotate_back(B& backend, const AttentionSpec& spec, PartPass<T>& part,
                          const HeadsKind& kind, Matrix<T>& gradient) {
  if (spec.rotated() > 0) {
    run(backend,
        ops::Rope<T>{gradient.view(), part.rotations(kind.is_queries()), true, spec.head_size});
  }
  if (spec.qk_norm) {
    gradient = widen_columns(backend, std::move(gradient),
                             kind.own_columns(spec, part.model().shard), part[kind.raw].columns());
    part.norm(kind.norm).backward(backend, part[kind.raw], gradient);
  }
}

/// Calls `f(keys, values)` with what the rows attend to, by slot: in `T`, or rounded.
template <Backend B, class T, class F>
void with_state(B& backend, PartPass<T>& part, const F& f) {
  CachedState<T>* const keys = part.cache("keys");
  CachedState<T>* const values = part.cache("values");
  if constexpr (std::is_same_v<T, float>) {
    if (rounds_state<T>(part.model().config)) {
      return keys != nullptr
                 ? f(keys->template rounded<B>(), values->template rounded<B>())
                 : f(rounded_rows<RoundedState<B>>(backend, part.state("keys").view()),
                     rounded_rows<RoundedState<B>>(backend, part.state("values").view()));
    }
  }
  keys != nullptr ? f(keys->full, values->full) : f(part.state("keys"), part.state("values"));
}

template <class T, class K>
ops::AttentionInput<T, K> attention_input(const AttentionSpec& spec, PartPass<T>& part,
                                          const Matrix<K>& keys, const Matrix<K>& values) {
  return {.queries = part["queries"].view(),
          .keys = keys.view(),
          .values = values.view(),
          .head_size = spec.head_size,
          .spans = part.rows().slots_in(spec.window).spans,
          .row_spans = part.rows().row_spans,
          .slots = part.rows().slots,
          .window = spec.window,
          .score_scale = static_cast<T>(spec.scale),
          .softcap = static_cast<T>(spec.softcap)};
}

/// The queries (0) or the gates (1) among the outputs of a `q_proj` that has both, a head in a row.
template <class T>
MatrixView<T> half_of_heads(const AttentionSpec& spec, Matrix<T>& both, Index half) {
  return as_matrix(both.flat(), 2 * spec.head_size)
      .slice_columns(half * spec.head_size, spec.head_size);
}

template <class T>
ops::Gated<T> output_gate(const AttentionSpec& spec, PartPass<T>& part) {
  return {ops::Gating::sigmoid, as_matrix(part["gate"].flat(), spec.head_size),
          as_matrix(part["attended"].flat(), spec.head_size)};
}

template <Backend B, class T>
void prepare_part(B& backend, const AttentionSpec& spec, PartPass<T>& part,
                  const ops::LinearInput<T>& x) {
  std::vector<std::string_view> sites{"q_proj", "k_proj", "v_proj"};
  sites.resize(spec.keys_from >= 0 ? 1 : spec.values_from_keys ? 2 : 3);
  std::vector<Matrix<T>> raw = part.project_all(backend, sites, x);  // [rows, heads · head size]
  if (raw.size() == 2) {
    raw.push_back(copy_of(backend, raw[1]));
  }
  if (spec.output_gate) {
    const Index width = raw[0].columns() / 2;
    part["gate"] = gated<B, T>(backend, {.gate = half_of_heads(spec, raw[0], 1)}, width);
    raw[0] = gated<B, T>(backend, {.gate = half_of_heads(spec, raw[0], 0)}, width);
  }
  constexpr HeadsKind kKinds[] = {kQueryHeads, kKeyHeads, kValueHeads};
  std::vector<ops::Heads<T, RoundedState<B>>> heads;
  for (std::size_t i = 0; i < raw.size(); ++i) {
    heads.push_back(take_heads(backend, spec, part, kKinds[i], std::move(raw[i])));
  }
  run(backend, ops::PrepareHeads<T, RoundedState<B>>{heads, spec.head_size,
                                                     part.rows().slots_in(spec.window).own_slots});

  const Matrix<T>& queries = part["queries"];
  part["attended"] = shaped_like(backend, queries);
  part["log_sums"] = Matrix<T>(backend, queries.rows(), queries.columns() / spec.head_size);
  with_state(backend, part, [&]<class K>(const Matrix<K>& keys, const Matrix<K>& values) {
    run(backend, ops::Attention<T, K>{attention_input(spec, part, keys, values),
                                      part["attended"].view(), part["log_sums"].view()});
  });
  if (spec.sinks) {
    Matrix<T> shares = shaped_like(backend, part["log_sums"]);
    run(backend, ops::AddSinks<T>{part.tensor("sinks"), part["log_sums"].view(), shares.view()});
    run(backend,
        ops::ScaleRows<T>{as_matrix(part["attended"].flat(), spec.head_size), shares.flat()});
  }
}

template <Backend B, class T>
void restore_part(B& backend, const AttentionSpec& spec, PartPass<T>& part) {
  if (spec.qk_norm) {
    const ops::Heads<T, RoundedState<B>> queries[] = {
        take_heads(backend, spec, part, kQueryHeads, std::move(part[kQueryHeads.raw]))};
    run(backend, ops::PrepareHeads<T, RoundedState<B>>{queries, spec.head_size});
  }
}

template <Backend B, class T>
Matrix<T> finish_part(B& backend, const AttentionSpec& spec, PartPass<T>& part,
                      MatrixView<const T> addend) {
  if (spec.output_gate) {
    const Matrix<T> passed = gated(backend, output_gate(spec, part), part["gate"].columns());
    return part.project(backend, "o_proj", {passed.view()}, addend);
  }
  return part.project(backend, "o_proj", {part["attended"].view()}, addend);
}

template <Backend B, class T>
void backward_part(B& backend, const AttentionSpec& spec, PartPass<T>& part, const Matrix<T>& x,
                   const Matrix<T>& d_out, Matrix<T>& d_x) {
  Matrix<T> d_attended = shaped_like(backend, part["attended"]);
  Matrix<T> d_both;  // of the queries and their gates
  if (spec.output_gate) {
    const ops::Gated<T> gate = output_gate(spec, part);
    part.project_back(backend, "o_proj", gated(backend, gate, d_attended.columns()), d_out,
                      d_attended, false);
    d_both = Matrix<T>(backend, d_attended.rows(), 2 * d_attended.columns());
    const MatrixView<T> d_heads = as_matrix(d_attended.flat(), spec.head_size);
    run(backend, ops::GateBackward<T>{gate, d_heads, half_of_heads(spec, d_both, 1), d_heads});
  } else {
    part.project_back(backend, "o_proj", part["attended"], d_out, d_attended, false);
  }

  Matrix<T> deltas = shaped_like(backend, part["log_sums"]);
  Matrix<T> d_queries = shaped_like(backend, part["queries"]);
  Matrix<T> d_keys = shaped_like(backend, part.state("keys"));
  Matrix<T> d_values = shaped_like(backend, part.state("values"));
  with_state(backend, part, [&]<class K>(const Matrix<K>& keys, const Matrix<K>& values) {
    run(backend, ops::AttentionBackward<T, K>{attention_input(spec, part, keys, values),
                                              part["attended"].view(), part["log_sums"].view(),
                                              d_attended.view(), deltas.view(), d_queries.view(),
                                              d_keys.view(), d_values.view()});
  });
  norm_and_rotate_back(backend, spec, part, kQueryHeads, d_queries);
  if (spec.output_gate) {
    run(backend, ops::Gate<T>{{.gate = as_matrix(d_queries.flat(), spec.head_size)},
                              half_of_heads(spec, d_both, 0)});
    d_queries = std::move(d_both);
  }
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
