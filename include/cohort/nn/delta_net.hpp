// The gated delta net, forward and backward. Queries, keys and values each go through a projection,
// a short convolution and SiLU, and queries and keys get length 1. Then, with the rule of
// ops/delta_sweep.hpp:
//
//     out_proj(silu(z(x)) · norm(delta_rule(queries, keys, values, decay(a(x)), rate(b(x)))))
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "cohort/nn/short_convolution.hpp"
#include "cohort/ops/delta_gates.hpp"
#include "cohort/ops/delta_sweep.hpp"

namespace cohort::detail {

/// The queries, the keys or the values. The name is that of their site, their taps and any norm.
struct DeltaKind {
  std::string_view name;
  std::string_view raw;
  bool normed = true;

  template <Backend B, class T>
  Matrix<T> forward(B& backend, PartPass<T>& part) const {
    Matrix<T> x = convolve(backend, part, name, part[raw]);
    run(backend, ops::Gate<T>{{ops::Gating::silu, x.view()}, x.view()});
    return normed ? part.norm(name).forward(backend, x) : std::move(x);
  }

  /// From the gradient of what `forward` gives to that of the projection's output.
  template <Backend B, class T>
  Matrix<T> backward(B& backend, PartPass<T>& part, Matrix<T> gradient) const {
    const Matrix<T> convolved = convolve(backend, part, name, part[raw]);
    const ops::Gated<T> silu{ops::Gating::silu, convolved.view()};
    if (normed) {
      part.norm(name).backward(backend, gated(backend, silu), gradient);
    }
    run(backend, ops::GateBackward<T>{silu, gradient.view(), gradient.view()});
    return convolve(backend, part, name, gradient, true);
  }
};

inline constexpr DeltaKind kDeltaQueries{"queries", "raw_queries"};
inline constexpr DeltaKind kDeltaKeys{"keys", "raw_keys"};
inline constexpr DeltaKind kDeltaValues{"values", "raw_values", false};

/// Each token's decays and rates, and with them what every sweep takes.
template <class T>
struct DeltaRule {
  Matrix<T> decays;
  Matrix<T> rates;
  ops::DeltaInput<T> in;

  template <Backend B>
  DeltaRule(B& backend, const DeltaNetSpec& spec, PartPass<T>& part)
      : decays(shaped_like(backend, part["a"])),
        rates(shaped_like(backend, part["b"])),
        in{part["queries"].view(), part["keys"].view(), decays.view(),
           rates.view(),           spec.key_size,       spec.value_size} {
    in.misses = part["misses"].view();
    run(backend, ops::DeltaGates<T>{part.tensor("A_log"), part.tensor("dt_bias"), part["a"].flat(),
                                    part["b"].flat(), decays.flat(), rates.flat()});
  }
};

template <Backend B, class T>
void restore_part(B& backend, const DeltaNetSpec&, PartPass<T>& part) {
  part["queries"] = kDeltaQueries.forward(backend, part);
  part["keys"] = kDeltaKeys.forward(backend, part);
}

template <Backend B, class T>
void prepare_part(B& backend, const DeltaNetSpec& spec, PartPass<T>& part,
                  const ops::LinearInput<T>& x) {
  std::vector<Matrix<T>> wide =
      part.project_all(backend, {"queries", "keys", "values", "in_proj_z"}, x);
  std::vector<Matrix<T>> narrow = part.project_all(backend, {"in_proj_b", "in_proj_a"}, x);
  part["raw_queries"] = std::move(wide[0]);
  part["raw_keys"] = std::move(wide[1]);
  part["raw_values"] = std::move(wide[2]);
  part["z"] = std::move(wide[3]);
  part["b"] = std::move(narrow[0]);
  part["a"] = std::move(narrow[1]);
  restore_part(backend, spec, part);

  const Matrix<T> values = kDeltaValues.forward(backend, part);
  Matrix<T> read = shaped_like(backend, values);
  part["misses"] = shaped_like(backend, values);
  DeltaRule<T> rule(backend, spec, part);
  rule.in.values = values.view();
  run(backend, ops::DeltaSweep<T, ops::Sweep::forward>{part.walk("matrix"), rule.in, read.view()});
  part["read"] = part.with_padding(backend, std::move(read));
}

template <Backend B, class T>
Matrix<T> finish_part(B& backend, const DeltaNetSpec&, PartPass<T>& part,
                      MatrixView<const T> addend) {
  const Matrix<T> normed = part.norm("norm").forward(backend, part["read"]);
  return part.project(backend, "out_proj", {.x = part["z"].view(), .up = normed.view()}, addend);
}

/// The gradient of what the rule reads. "z" becomes its own.
template <Backend B, class T>
Matrix<T> read_back(B& backend, PartPass<T>& part, const Matrix<T>& d_out) {
  Matrix<T> normed = part.norm("norm").forward(backend, part["read"]);
  Matrix<T> active = shaped_like(backend, normed);
  Matrix<T> d_active = shaped_like(backend, normed);
  run(backend, ops::Swiglu<T>{part["z"].flat(), normed.flat(), active.flat()});
  part.project_back(backend, "out_proj", active, d_out, d_active, false);
  run(backend, ops::SwigluBackward<T>{d_active.flat(), part["z"].flat(), normed.flat()});
  part.norm("norm").backward(backend, part["read"], normed);
  return normed;
}

template <class T>
struct DeltaGradients {
  Matrix<T> queries;
  Matrix<T> keys;
  Matrix<T> values;
  Matrix<T> a;
  Matrix<T> b;
};

template <Backend B, class T>
DeltaGradients<T> delta_rule_back(B& backend, const DeltaNetSpec& spec, PartPass<T>& part,
                                  const Matrix<T>& d_read) {
  using ops::Sweep;
  DeltaRule<T> rule(backend, spec, part);
  DeltaGradients<T> d{shaped_like(backend, part["queries"]), shaped_like(backend, part["keys"]),
                      shaped_like(backend, d_read), shaped_like(backend, part["a"]),
                      shaped_like(backend, part["b"])};
  rule.in.d_out = d_read.view();
  rule.in.d_writes = d.values.view();
  Matrix<T> later(backend, d_read.rows(), d.a.columns() * spec.key_size);
  Matrix<T> earlier = shaped_like(backend, later);
  Matrix<T> second = shaped_like(backend, later);
  const ops::StateWalk<T> back = part.walk("matrix", true);
  run(backend, ops::DeltaSweep<T, Sweep::writes>{back, rule.in});
  run(backend, ops::DeltaSweep<T, Sweep::later>{back, rule.in, later.view()});
  run(backend, ops::DeltaSweep<T, Sweep::earlier>{part.walk("matrix"), rule.in, earlier.view(),
                                                  second.view()});

  // From here on, a row is one head of one token.
  const auto keyed = [&](auto& matrix) { return as_matrix(matrix.flat(), spec.key_size); };
  const auto valued = [&](auto& matrix) { return as_matrix(matrix.flat(), spec.value_size); };
  Matrix<T> own = shaped_like(backend, d.a);
  Matrix<T> by_queries = shaped_like(backend, d.a);
  Matrix<T> by_keys = shaped_like(backend, d.a);
  run(backend, ops::DotRows<T>{valued(part["misses"]), valued(d_read), own.flat()});
  run(backend, ops::DotRows<T>{valued(part["misses"]), valued(d.values), d.b.flat()});
  run(backend, ops::DotRows<T>{keyed(earlier), keyed(part["queries"]), by_queries.flat()});
  run(backend, ops::DotRows<T>{keyed(second), keyed(part["keys"]), by_keys.flat()});
  run(backend, ops::DotRows<T>{keyed(later), keyed(part["keys"]), by_keys.flat(), true});
  run(backend, ops::DeltaKeysBackward<T>{keyed(part["queries"]), keyed(part["keys"]), keyed(later),
                                         keyed(earlier), keyed(second), rule.rates.flat(),
                                         own.flat(), keyed(d.queries), keyed(d.keys)});
  run(backend, ops::ScaleRows<T>{valued(d.values), rule.rates.flat()});
  run(backend, ops::DeltaGatesBackward<T>{back, part.tensor("A_log"), part.tensor("dt_bias"),
                                          part["a"].flat(), rule.rates.flat(), by_queries.flat(),
                                          by_keys.flat(), d.a.flat(), d.b.flat()});
  return d;
}

template <Backend B, class T>
void backward_part(B& backend, const DeltaNetSpec& spec, PartPass<T>& part, const Matrix<T>& x,
                   const Matrix<T>& d_out, Matrix<T>& d_x) {
  DeltaGradients<T> d = delta_rule_back(backend, spec, part, read_back(backend, part, d_out));
  part.project_back(backend, "in_proj_z", x, part["z"], d_x, false);
  part.project_back(backend, "in_proj_b", x, d.b, d_x, true);
  part.project_back(backend, "in_proj_a", x, d.a, d_x, true);
  for (const auto& [kind, gradient] :
       {std::pair(kDeltaQueries, &d.queries), {kDeltaKeys, &d.keys}, {kDeltaValues, &d.values}}) {
    part.project_back(backend, kind.name, x, kind.backward(backend, part, std::move(*gradient)),
                      d_x, true);
  }
}

}  // namespace cohort::detail
