// The portable backend: Eigen does the matrix products, in float or double.
#pragma once

// At -O1, g++ 12 wrongly finds an uninitialised sum in Eigen 5's inner product.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <Eigen/Core>
#pragma GCC diagnostic pop

#include <algorithm>

#include "cohort/backend/serial.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort {

/// Serial, with Eigen's products. Eigen orders its sums by the shape of the product, so results
/// agree across batch sizes to rounding, and not to the bit. The name leaves `Eigen` to the
/// namespace.
class EigenBackend : public Serial {
 public:
  using base_backend = EigenBackend;

  static const char* description() { return "eigen"; }

  template <class T, class W>
  void run(const ops::Matmul<T, W>& op) {
    for_each_block<T>(op.weights, [&](Index first, const Matrix<T>& block) {
      map(op.out).middleCols(first, block.rows()).noalias() = map(op.x) * block.transpose();
    });
  }

  template <class T, class W>
  void run(const ops::MatmulBackward<T, W>& op) {
    if (!op.accumulate) {
      map(op.d_x).setZero();
    }
    for_each_block<T>(op.weights, [&](Index first, const Matrix<T>& block) {
      map(op.d_x).noalias() += map(op.d_out).middleCols(first, block.rows()) * block;
    });
  }

  template <class T>
  void run(const ops::Gemm<T>& op) {
    if (!op.accumulate) {
      map(op.out).setZero();
    }
    map(op.out).noalias() += dense(op.a) * dense(op.b);
  }

 private:
  template <class T>
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  template <class T>
  using Map =
      Eigen::Map<std::conditional_t<std::is_const_v<T>, const Matrix<std::remove_const_t<T>>,
                                    Matrix<std::remove_const_t<T>>>,
                 Eigen::Unaligned, Eigen::OuterStride<>>;

  template <class T>
  static Map<T> map(MatrixView<T> matrix) {
    return {matrix.data, matrix.rows, matrix.columns, Eigen::OuterStride<>(matrix.row_stride)};
  }

  // A row-major copy of a MatrixView or a WeightView's rows.
  template <class T, class Source>
  static Matrix<T> copy_rows(const Source& source, Index first, Index rows) {
    Matrix<T> result(rows, source.columns);
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < source.columns; ++column) {
        result(row, column) = source(first + row, column);
      }
    }
    return result;
  }

  template <class T>
  static Matrix<T> dense(MatrixView<const T> matrix) {
    return copy_rows<T>(matrix, 0, matrix.rows);
  }

  // Widens a few rows at a time, so that the weights are never held twice.
  template <class T, class W, class F>
  static void for_each_block(WeightView<W> weights, const F& f) {
    constexpr Index kBlockRows = 128;
    for (Index first = 0; first < weights.rows; first += kBlockRows) {
      f(first, copy_rows<T>(weights, first, std::min(kBlockRows, weights.rows - first)));
    }
  }
};

}  // namespace cohort
