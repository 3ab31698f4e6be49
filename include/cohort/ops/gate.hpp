// One matrix as the gate of another, in the ways that Swiglu lacks, and rows times a factor each.
#pragma once

#include "cohort/ops/swiglu.hpp"

namespace cohort::ops {

enum class Gating : Index { identity, sigmoid, silu, gelu_tanh, clamped };

/// f(gate) · up, or without `up` just f(gate). The matrices may have any strides. With `clamped`,
/// which is gpt-oss's, it is g · sigmoid(steepness · g) · (u + 1), where g is the gate up to
/// `limit` and u is `up` within ±limit.
template <class T>
struct Gated {
  Gating gating = Gating::identity;
  MatrixView<const T> gate{};
  MatrixView<const T> up{};
  T limit = 0;
  T steepness = 0;

  struct Factor {
    T value;
    T slope;
  };

  COHORT_HOST_DEVICE Factor of_gate(Index row, Index column) const {
    const T given = gate(row, column);
    if (gating == Gating::identity) {
      return {given, 1};
    }
    const bool clamps = gating == Gating::clamped;
    const T x = clamps && given > limit ? limit : given;
    const auto activation = gating == Gating::gelu_tanh ? Activation::gelu_tanh : Activation::silu;
    const T open =
        1 / (1 + detail::exponential(-x * (clamps ? steepness : ops::steepness(activation, x))));
    if (gating == Gating::sigmoid) {
      return {open, open * (1 - open)};
    }
    const T growth = x * (clamps ? steepness : ops::steepness<T>(activation, x, 3));
    return {x * open, x < given ? 0 : open * detail::multiply_add<T>(growth, 1 - open, 1)};
  }

  COHORT_HOST_DEVICE Factor of_up(Index row, Index column) const {
    const T x = up.empty() ? 1 : up(row, column);
    if (gating != Gating::clamped) {
      return {x, 1};
    }
    return x > limit ? Factor{limit + 1, 0} : x < -limit ? Factor{1 - limit, 0} : Factor{x + 1, 1};
  }

  void check(const char* op) const {
    if (!up.empty() || gating == Gating::clamped) {
      detail::check_shape(op, "up", up, gate.rows, gate.columns);
    }
  }
};

/// `out` may be the gate or `up`.
template <class T>
struct Gate {
  static constexpr const char* name = "Gate";
  Gated<T> in{};
  MatrixView<T> out{};

  void check() const {
    in.check(name);
    detail::check_rows(name, "out", out, in.gate.rows, in.gate.columns);
  }

  Index size() const { return out.rows; }
  COHORT_HOST_DEVICE Index width() const { return out.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    out.row(row)[column] = in.of_gate(row, column).value * in.of_up(row, column).value;
  }
};

/// Each gradient may take the place of any input. `d_up` is empty if `up` is.
template <class T>
struct GateBackward {
  static constexpr const char* name = "GateBackward";
  Gated<T> in{};
  MatrixView<const T> d_out{};
  MatrixView<T> d_gate{};
  MatrixView<T> d_up{};

  void check() const {
    in.check(name);
    detail::check_rows(name, "d_out", d_out, in.gate.rows, in.gate.columns);
    detail::check_shape(name, "d_gate", d_gate, in.gate.rows, in.gate.columns);
    detail::check_shape(name, "d_up", d_up, in.up.rows, in.up.columns);
  }

  Index size() const { return d_out.rows; }
  COHORT_HOST_DEVICE Index width() const { return d_out.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    const auto gate = in.of_gate(row, column);
    const auto up = in.of_up(row, column);
    const T given = d_out.row(row)[column];
    d_gate(row, column) = given * gate.slope * up.value;
    if (!d_up.empty()) {
      d_up(row, column) = given * gate.value * up.slope;
    }
  }
};

/// values[i] ×= factors[i], for each row i.
template <class T>
struct ScaleRows {
  static constexpr const char* name = "ScaleRows";
  MatrixView<T> values{};
  View<const T> factors{};

  void check() const { detail::check_rows(name, "values", values, factors.size(), values.columns); }
  Index size() const { return values.rows; }
  COHORT_HOST_DEVICE Index width() const { return values.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    values.row(row)[column] *= factors[row];
  }
};

/// out[i] = a[i] · b[i / n], where `a` has n times as many rows as `b`. With `accumulate`, out plus
/// that.
template <class T>
struct DotRows {
  static constexpr const char* name = "DotRows";
  MatrixView<const T> a{};
  MatrixView<const T> b{};
  View<T> out{};
  bool accumulate = false;

  void check() const {
    detail::check_rows(name, "a", a, out.size(), b.columns);
    detail::check_rows(name, "b", b, b.rows, a.columns);
    require(b.rows == 0 ? a.rows == 0 : a.rows % b.rows == 0, name, ": the ", a.rows,
            " rows of a are no multiple of the ", b.rows, " of b");
  }

  Index size() const { return a.rows; }
  COHORT_HOST_DEVICE const T* other(Index row) const { return b.row(row / (a.rows / b.rows)); }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const T* const second = other(row);
    T sum = accumulate ? out[row] : 0;
    for (Index i = 0; i < a.columns; ++i) {
      sum = detail::multiply_add(a.row(row)[i], second[i], sum);
    }
    out[row] = sum;
  }
};

}  // namespace cohort::ops
