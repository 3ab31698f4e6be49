// Ops that move whole rows by index.
#pragma once

#include "cohort/core/matrix.hpp"
#include "cohort/core/number.hpp"
#include "cohort/core/ragged.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// out[i] = from[rows[i]], or zeros where rows[i] is negative.
template <class T, class From = T>
struct GatherRows {
  static constexpr const char* name = "GatherRows";
  MatrixView<const From> from{};
  View<const Index> rows{};
  MatrixView<T> out{};

  void check() const {
    detail::check_rows(name, "from", from, from.rows, out.columns);
    detail::check_rows(name, "out", out, rows.size(), from.columns);
  }

  Index size() const { return rows.size(); }
  COHORT_HOST_DEVICE Index width() const { return out.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    out.row(row)[column] = rows[row] < 0 ? T{} : static_cast<T>(from.row(rows[row])[column]);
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
  COHORT_HOST_DEVICE Index width() const { return out.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    out.row(rows[row])[column] = from.row(row)[column];
  }
};

/// out[rows[i]] = the nearest bf16 or f16 of from[i]. Without `rows`, row i stays row i.
template <class T, class K>
struct RoundRows {
  static constexpr const char* name = "RoundRows";
  MatrixView<const T> from{};
  View<const Index> rows{};
  MatrixView<K> out{};

  void check() const {
    detail::check_rows(name, "from", from, rows.empty() ? out.rows : rows.size(), out.columns);
    detail::check_rows(name, "out", out, out.rows, from.columns);
  }

  Index size() const { return from.rows; }
  COHORT_HOST_DEVICE Index width() const { return out.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    const auto value = static_cast<float>(from.row(row)[column]);
    out.row(rows.empty() ? row : rows[row])[column] = K::nearest(value);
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
  COHORT_HOST_DEVICE Index width() const { return out.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    T sum = 0;
    for (const Index source : sources[row]) {
      sum += from.row(source)[column];
    }
    out.row(row)[column] = sum;
  }
};

}  // namespace cohort::ops

namespace cohort::detail {

template <class K, Backend B, class T>
Matrix<K> rounded_rows(B& backend, MatrixView<const T> from) {
  Matrix<K> out(backend, from.rows, from.columns);
  run(backend, ops::RoundRows<T, K>{from, {}, out.view()});
  return out;
}

}  // namespace cohort::detail
