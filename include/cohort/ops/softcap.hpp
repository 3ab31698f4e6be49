// A soft bound on logits, as in Gemma 2, forward and backward.
#pragma once

#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::detail {

template <class T>
COHORT_HOST_DEVICE T capped(T x, T cap) {
  return cap * std::tanh(x / cap);
}

/// The derivative of `capped`, from its result.
template <class T>
COHORT_HOST_DEVICE T cap_slope(T result, T cap) {
  return multiply_add<T>(-result / cap, result / cap, 1);
}

}  // namespace cohort::detail

namespace cohort::ops {

/// out = cap · tanh(x / cap). `out` may be `x`.
template <class T>
struct Softcap {
  static constexpr const char* name = "Softcap";
  MatrixView<const T> x{};
  double cap = 1;
  MatrixView<T> out{};

  void check() const {
    require(cap > 0, name, ": cap is ", cap, "; it must be above 0");
    detail::check_rows(name, "x", x, x.rows, x.columns);
    detail::check_rows(name, "out", out, x.rows, x.columns);
  }

  Index size() const { return x.rows; }
  COHORT_HOST_DEVICE Index width() const { return x.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    out.row(row)[column] = detail::capped(x.row(row)[column], T(cap));
  }
};

/// Turns the gradient of Softcap's `out` into that of its `x`.
template <class T>
struct SoftcapBackward {
  static constexpr const char* name = "SoftcapBackward";
  MatrixView<const T> out{};
  double cap = 1;
  MatrixView<T> gradient{};

  void check() const {
    require(cap > 0, name, ": cap is ", cap, "; it must be above 0");
    detail::check_rows(name, "out", out, out.rows, out.columns);
    detail::check_rows(name, "gradient", gradient, out.rows, out.columns);
  }

  Index size() const { return out.rows; }
  COHORT_HOST_DEVICE Index width() const { return out.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    gradient.row(row)[column] *= detail::cap_slope(out.row(row)[column], T(cap));
  }
};

}  // namespace cohort::ops
