// Ops that work on each value alone.
#pragma once

#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// out = value.
template <class T>
struct Fill {
  static constexpr const char* name = "Fill";
  View<T> out{};
  T value{};

  void check() const {}
  Index size() const { return out.size(); }
  COHORT_HOST_DEVICE void operator()(Index i) const { out[i] = value; }
};

/// values ×= factor.
template <class T>
struct Scale {
  static constexpr const char* name = "Scale";
  View<T> values{};
  T factor = 1;

  void check() const {}
  Index size() const { return values.size(); }
  COHORT_HOST_DEVICE void operator()(Index i) const { values[i] *= factor; }
};

/// values += addend. An addend with row stride 0 is a bias.
template <class T>
struct Add {
  static constexpr const char* name = "Add";
  MatrixView<T> values{};
  MatrixView<const T> addend{};

  void check() const {
    detail::check_rows(name, "values", values, addend.rows, addend.columns);
    detail::check_rows(name, "addend", addend, values.rows, values.columns);
  }

  Index size() const { return values.rows; }
  COHORT_HOST_DEVICE Index width() const { return values.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    values.row(row)[column] += addend.row(row)[column];
  }
};

}  // namespace cohort::ops
