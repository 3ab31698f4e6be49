// Ops that move whole rows by index.
#pragma once

#include "cohort/core/ragged.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// out[i] = from[rows[i]], or zeros where rows[i] is negative.
template <class T>
struct GatherRows {
  static constexpr const char* name = "GatherRows";
  MatrixView<const T> from{};
  View<const Index> rows{};
  MatrixView<T> out{};

  void check() const {
    detail::check_rows(name, "from", from, from.rows, out.columns);
    detail::check_rows(name, "out", out, rows.size(), from.columns);
  }

  Index size() const { return rows.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index source = rows[i];
    for (Index column = 0; column < out.columns; ++column) {
      out.row(i)[column] = source < 0 ? T{} : from.row(source)[column];
    }
  }
};

/// out[rows[i]] = from[i]. The rows are distinct.
template <class T>
struct ScatterRows {
  static constexpr const char* name = "ScatterRows";
  MatrixView<const T> from{};
  View<const Index> rows{};
  MatrixView<T> out{};

  void check() const {
    detail::check_rows(name, "from", from, rows.size(), out.columns);
    detail::check_rows(name, "out", out, out.rows, from.columns);
  }

  Index size() const { return rows.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    T* target = out.row(rows[i]);
    for (Index column = 0; column < out.columns; ++column) {
      target[column] = from.row(i)[column];
    }
  }
};

/// out[i] = Σ from[j] over j in sources[i], in that order: the backward of GatherRows.
template <class T>
struct SumRows {
  static constexpr const char* name = "SumRows";
  MatrixView<const T> from{};
  RaggedView<const Index> sources{};
  MatrixView<T> out{};

  void check() const {
    detail::check_rows(name, "from", from, from.rows, out.columns);
    detail::check_rows(name, "out", out, sources.rows(), from.columns);
  }

  Index size() const { return out.rows; }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    for (Index column = 0; column < out.columns; ++column) {
      T sum = 0;
      for (const Index source : sources[i]) {
        sum += from(source, column);
      }
      out(i, column) = sum;
    }
  }
};

}  // namespace cohort::ops
