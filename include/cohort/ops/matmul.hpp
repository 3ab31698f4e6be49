// Matrix products. With `accumulate` they add to what is there. An override keeps results
// independent of the batch if the order of an output's sum depends only on the shared axis.
#pragma once

#include "cohort/ops/weights.hpp"

namespace cohort::ops {

/// out [tokens, outputs] = x [tokens, inputs] · weightsᵀ.
template <class T, class W>
struct Matmul {
  static constexpr const char* name = "Matmul";
  MatrixView<const T> x{};
  WeightView<W> weights{};
  MatrixView<T> out{};

  void check() const {
    detail::check_rows(name, "x", x, x.rows, weights.columns);
    detail::check_rows(name, "out", out, x.rows, weights.rows);
  }

  Index size() const { return out.rows * out.columns; }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / out.columns;
    const Index output = i % out.columns;
    T sum = 0;
    for (Index input = 0; input < x.columns; ++input) {
      sum = detail::multiply_add<T>(x(row, input), weights(output, input), sum);
    }
    out(row, output) = sum;
  }
};

/// d_x [tokens, inputs] = d_out [tokens, outputs] · weights.
template <class T, class W>
struct MatmulBackward {
  static constexpr const char* name = "MatmulBackward";
  MatrixView<const T> d_out{};
  WeightView<W> weights{};
  MatrixView<T> d_x{};
  bool accumulate = false;

  void check() const {
    detail::check_rows(name, "d_out", d_out, d_out.rows, weights.rows);
    detail::check_rows(name, "d_x", d_x, d_out.rows, weights.columns);
  }

  Index size() const { return d_x.rows * d_x.columns; }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / d_x.columns;
    const Index input = i % d_x.columns;
    T sum = accumulate ? d_x(row, input) : 0;
    for (Index output = 0; output < d_out.columns; ++output) {
      sum = detail::multiply_add<T>(d_out(row, output), weights(output, input), sum);
    }
    d_x(row, input) = sum;
  }
};

/// out = a · b, for matrices that are not frozen. `a` and `b` may have any strides.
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
