// The conformance kit's cases for the ops of recurrent layers, and for gates.
#pragma once

#include <cmath>
#include <vector>

#include "cohort/backend/conformance/rig.hpp"
#include "cohort/ops/convolve.hpp"
#include "cohort/ops/delta_gates.hpp"
#include "cohort/ops/delta_sweep.hpp"
#include "cohort/ops/gate.hpp"
#include "cohort/ops/sinks.hpp"

namespace cohort::detail {

inline constexpr Index kWalkedRows = 25;

/// Three lanes that use states of so many values in every way: from zeros, in place, added, and not
/// kept. One span has no rows.
template <class B, class T>
ops::StateWalk<T> any_walk(Rig<B, T>& rig, Index size, bool reversed, View<T>& states) {
  constexpr Index kOffset = 3;
  states = rig.vector(3 * (kOffset + size));
  const auto state = [&](Index i) { return states.data() + i * (kOffset + size); };
  const std::vector<ops::StateSpan<T>> spans{{0, 18, nullptr, state(0)},
                                             {18, 2, state(0), state(1), 1},
                                             {20, 4, state(0), nullptr},
                                             {24, 1, state(2), state(2)},
                                             {}};
  return {{rig.place(spans), rig.place(std::vector<Index>{0, 3, 4, 5})}, kOffset, reversed};
}

template <class B, class T>
void convolve_cases(Rig<B, T>& rig, Index taps, Index channels) {
  for (const bool reversed : {false, true}) {
    rig.begin(taps, " taps, ", channels, " channels", reversed ? ", reversed" : "");
    View<T> states;
    const ops::Convolve<T> op{any_walk(rig, (taps - 1) * channels, reversed, states),
                              rig.matrix(taps, channels), rig.matrix(kWalkedRows, channels),
                              rig.matrix(kWalkedRows, channels)};
    rig.run(op);
    rig.record("out", op.out);
    rig.record("the states", states);
  }
}

template <ops::Sweep kSweep, class B, class T>
void sweep_case(Rig<B, T>& rig, Index key_size, Index value_size) {
  using Op = ops::DeltaSweep<T, kSweep>;
  constexpr Index kHeads = 2;
  rig.begin("sweep ", static_cast<int>(kSweep), ", a state of ", key_size, " x ", value_size);
  const auto keys = [&] { return rig.matrix(kWalkedRows, key_size, 1 / std::sqrt(key_size)); };
  const auto gates = [&] { return as_matrix(rig.vector(kWalkedRows * kHeads, 0.3, 1), kHeads); };
  const auto heads = [&](Index size) { return rig.matrix(kWalkedRows, kHeads * size); };
  View<T> states;
  Op op{any_walk(rig, ops::delta_state_size(kHeads, key_size, value_size),
                 kSweep == ops::Sweep::writes || kSweep == ops::Sweep::later, states),
        {keys(), keys(), gates(), gates(), key_size, value_size, heads(value_size),
         heads(value_size), heads(value_size), heads(value_size)}};
  op.out = heads(op.width());
  op.second = heads(op.width());
  rig.run(op);
  rig.record("misses", op.in.misses);
  rig.record("d_writes", op.in.d_writes);
  rig.record("out", op.out);
  rig.record("second", op.second);
  if (op.width() % ops::kSlab == 0) {  // or else some values are unspecified
    rig.record("the states", states);
  }
}

template <class B, class T>
void sweep_cases(Rig<B, T>& rig, Index key_size, Index value_size) {
  sweep_case<ops::Sweep::forward>(rig, key_size, value_size);
  sweep_case<ops::Sweep::writes>(rig, key_size, value_size);
  sweep_case<ops::Sweep::later>(rig, key_size, value_size);
  sweep_case<ops::Sweep::earlier>(rig, key_size, value_size);
}

template <class B, class T>
void delta_gate_cases(Rig<B, T>& rig) {
  constexpr Index kHeads = 3;
  rig.begin(kHeads, " heads");
  const auto each = [&] { return rig.vector(kWalkedRows * kHeads, -3, 3); };
  const ops::DeltaGates<T> gates{
      rig.vector(kHeads), rig.vector(kHeads), each(), each(), each(), each()};
  rig.run(gates);
  rig.record("decays", gates.decays);
  rig.record("rates", gates.rates);
  View<T> states;
  const ops::DeltaGatesBackward<T> back{any_walk(rig, kHeads, true, states),
                                        gates.log_speeds,
                                        gates.biases,
                                        gates.a,
                                        gates.rates,
                                        each(),
                                        each(),
                                        each(),
                                        each()};
  rig.run(back);
  rig.record("d_a", back.d_a);
  rig.record("d_b", back.d_b);
  rig.record("the states", states);
  const auto rows = [&](Index count) { return rig.matrix(count, 37); };
  const ops::DeltaKeysBackward<T> keys{rows(3),       rows(3),       rows(6), rows(6), rows(6),
                                       rig.vector(6), rig.vector(6), rows(3), rows(3)};
  rig.run(keys);
  rig.record("d_queries", keys.d_queries);
  rig.record("d_keys", keys.d_keys);
}

template <class B, class T>
void gate_cases(Rig<B, T>& rig, Index rows, Index columns) {
  using ops::Gating;
  const auto matrix = [&] { return rig.matrix(rows, columns, 3); };
  for (const Gating gating :
       {Gating::identity, Gating::sigmoid, Gating::silu, Gating::gelu_tanh, Gating::clamped}) {
    rig.begin("gating ", static_cast<int>(gating), ", ", rows, " x ", columns);
    const MatrixView<T> up = gating == Gating::silu ? MatrixView<T>() : matrix();
    MatrixView<T> gate = matrix();
    if (gating == Gating::clamped) {
      gate = rig.matrix(rows, 2 * columns, 3).slice_columns(0, columns);
      gate.column_stride = 2;
    }
    const ops::Gate<T> op{{gating, gate, up, 2, T(1.7)}, matrix()};
    rig.run(op);
    rig.record("out", op.out);
    rig.run(ops::GateBackward<T>{op.in, matrix(), gate, up});
    rig.record("d_gate", gate);
    rig.record("d_up", up);
  }
  const ops::ScaleRows<T> scale{matrix(), rig.vector(rows)};
  rig.run(scale);
  rig.record("values", scale.values);
  for (const Index n : {1, 2}) {
    const ops::DotRows<T> dot{rig.matrix(n * rows, columns), matrix(), rig.vector(n * rows), n > 1};
    rig.run(dot);
    rig.record("out", dot.out);
  }
  const ops::AddSinks<T> sinks{rig.vector(columns), matrix(), matrix()};
  rig.run(sinks);
  rig.record("log_sums", sinks.log_sums);
  rig.record("shares", sinks.shares);
}

}  // namespace cohort::detail
