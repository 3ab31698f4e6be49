// An RMS norm with frozen weights, forward and backward.
#pragma once

#include "cohort/core/matrix.hpp"
#include "cohort/ops/rms_norm.hpp"

namespace cohort::detail {

/// Normalises each run of `weight.size()` values: a whole row, or a head.
template <class T>
struct FrozenNorm {
  Buffer<T> weight;
  T epsilon = 0;

  bool empty() const { return weight.empty(); }

  template <Backend B>
  Matrix<T> forward(B& backend, const Matrix<T>& x) const {
    Matrix<T> out(backend, x.rows(), x.columns());
    run(backend, ops::RmsNorm<T>{as_matrix(x.flat(), weight.size()), view(weight), epsilon,
                                 as_matrix(out.flat(), weight.size())});
    return out;
  }

  /// Turns `gradient` from the output's into that of `x`.
  template <Backend B>
  void backward(B& backend, const Matrix<T>& x, Matrix<T>& gradient) const {
    run(backend, ops::RmsNormBackward<T>{as_matrix(x.flat(), weight.size()), view(weight), epsilon,
                                         as_matrix(gradient.flat(), weight.size())});
  }
};

}  // namespace cohort::detail
