// Root-mean-square normalisation (Zhang and Sennrich, 2019), forward and backward.
#pragma once

#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort {
namespace detail {

template <class T>
COHORT_HOST_DEVICE T inverse_rms(const T* x, Index width, T epsilon) {
  T squares = 0;
  for (Index i = 0; i < width; ++i) {
    squares = multiply_add(x[i], x[i], squares);
  }
  return 1 / std::sqrt(squares / static_cast<T>(width) + epsilon);
}

}  // namespace detail

namespace ops {

/// out = x · r · weight for each row, where r = 1 / √(mean x² + epsilon).
template <class T>
struct RmsNorm {
  static constexpr const char* name = "RmsNorm";
  MatrixView<const T> x{};
  View<const T> weight{};
  T epsilon = 0;
  MatrixView<T> out{};

  void check() const {
    detail::check_rows(name, "x", x, x.rows, weight.size());
    detail::check_rows(name, "out", out, x.rows, x.columns);
  }

  Index size() const { return x.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const T r = detail::inverse_rms(x.row(row), x.columns, epsilon);
    for (Index i = 0; i < x.columns; ++i) {
      out(row, i) = x(row, i) * r * weight[i];
    }
  }
};

/// Turns `gradient` from that of RmsNorm's output into that of `x`:
/// r · (g − x · r² · mean(g · x)), where g = gradient · weight.
template <class T>
struct RmsNormBackward {
  static constexpr const char* name = "RmsNormBackward";
  MatrixView<const T> x{};
  View<const T> weight{};
  T epsilon = 0;
  MatrixView<T> gradient{};

  void check() const {
    detail::check_rows(name, "x", x, x.rows, weight.size());
    detail::check_rows(name, "gradient", gradient, x.rows, x.columns);
  }

  Index size() const { return x.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const T r = detail::inverse_rms(x.row(row), x.columns, epsilon);
    T dot = 0;
    for (Index i = 0; i < x.columns; ++i) {
      dot = detail::multiply_add(gradient(row, i) * weight[i], x(row, i), dot);
    }
    const T pull = -r * r * dot / static_cast<T>(x.columns);
    for (Index i = 0; i < x.columns; ++i) {
      gradient(row, i) = r * detail::multiply_add(x(row, i), pull, gradient(row, i) * weight[i]);
    }
  }
};

}  // namespace ops
}  // namespace cohort
