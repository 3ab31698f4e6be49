// The product of two matrices that are not frozen, such as an adapter's.
#pragma once

#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// out = a · b, or with `accumulate` out + a · b. `a` and `b` may have any strides.
template <class T>
struct Gemm {
  static constexpr const char* name = "Gemm";
  MatrixView<const T> a{};
  MatrixView<const T> b{};
  MatrixView<T> out{};
  bool accumulate = false;

  void check() const {
    detail::check_shape(name, "b", b, a.columns, b.columns);
    detail::check_rows(name, "out", out, a.rows, b.columns);
  }

  Index size() const { return out.rows * out.columns; }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / out.columns;
    const Index column = i % out.columns;
    T sum = accumulate ? out(row, column) : 0;
    for (Index k = 0; k < a.columns; ++k) {
      sum = detail::multiply_add(a(row, k), b(k, column), sum);
    }
    out(row, column) = sum;
  }
};

}  // namespace cohort::ops
