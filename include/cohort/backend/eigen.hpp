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
#include <memory>
#include <type_traits>

#include "cohort/backend/cpu/memory_pool.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort {

/// Eigen's products, on OpenMP's threads in a program that is compiled with those, as Eigen's own
/// are. Eigen orders its sums by the shape of the product, so results agree across batch sizes to
/// rounding, and not to the bit. The name leaves `Eigen` to the namespace.
class EigenBackend : public Serial {
 public:
  using base_backend = EigenBackend;
  static constexpr bool reuses_activations = true;

  static const char* description() { return "eigen"; }

  Allocation allocate(std::size_t bytes) { return memory_->allocate(bytes); }

  template <class F>
  void for_each(Index n, F f) {
    in_parts(n, divide_up(n, 256), [&f](Index first, Index count) {
      const F own = f;  // a copy that no store can alias, so that the loop vectorises
      for (Index i = first; i < first + count; ++i) {
        own(i);
      }
    });
  }

  // Weights are widened a block at a time, so that they are never held twice. Eigen packs a
  // product's left side fastest, so they stand there.
  template <class T, class W>
  void run(const ops::Matmul<T, W>& op) {
    const MatrixView<const W> weights = detail::row_major(op.weights);
    in_parts(weights.rows, kBlock, [&](Index first, Index count) {
      const Matrix<T> turned = widened<T>(weights.slice_rows(first, count)) * map(op.x).transpose();
      map(op.out).middleCols(first, count) = turned.transpose();
    });
  }

  template <class T, class W>
  void run(const ops::MatmulBackward<T, W>& op) {
    const MatrixView<const W> weights = detail::row_major(op.weights);
    in_parts(weights.columns, kBlock, [&](Index first, Index count) {
      multiply(map(op.d_out), widened<T>(weights.slice_columns(first, count)),
               map(op.d_x.slice_columns(first, count)), op.accumulate);
    });
  }

  template <class T>
  void run(const ops::Gemm<T>& op) {
    const bool by_rows = op.out.rows >= op.out.columns;
    in_parts(by_rows ? op.out.rows : op.out.columns, op.out.rows > 64 ? kBlock : 3 * kBlock,
             [&](Index first, Index count) {
               const auto rows = [&](auto all) {
                 return by_rows ? all.slice_rows(first, count) : all;
               };
               const auto columns = [&](auto all) {
                 return by_rows ? all : all.slice_columns(first, count);
               };
               in_its_order(rows(op.a), [&](const auto& a) {
                 in_its_order(columns(op.b), [&](const auto& b) {
                   multiply(a, b, map(rows(columns(op.out))), op.accumulate);
                 });
               });
             });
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

  static void multiply(const auto& a, const auto& b, auto out, bool accumulate) {
    if (!accumulate) {
      out.setZero();
    }
    out.noalias() += a * b;
  }

  // Calls `f` with a map of the matrix, or of a copy if neither its rows nor its columns are dense.
  template <class T, class F>
  static void in_its_order(MatrixView<const T> matrix, const F& f) {
    if (matrix.column_stride == 1) {
      f(map(matrix));
    } else if (matrix.row_stride == 1) {
      f(map(matrix.transposed()).transpose());
    } else {
      const Matrix<T> copy =
          Matrix<T>::NullaryExpr(matrix.rows, matrix.columns,
                                 [&](Index row, Index column) { return matrix(row, column); });
      f(map(MatrixView<const T>{copy.data(), matrix.rows, matrix.columns, matrix.columns}));
    }
  }

  template <class T, class W>
  static Matrix<T> widened(MatrixView<const W> weights) {
    Matrix<T> block(weights.rows, weights.columns);
    for (Index row = 0; row < weights.rows; ++row) {
      for (Index i = 0; i < weights.columns && row + 8 < weights.rows; i += 64 / sizeof(W)) {
        __builtin_prefetch(weights.row(row + 8) + i);
      }
      std::copy_n(weights.row(row), weights.columns, block.row(row).data());
    }
    return block;
  }

  // Calls `f(first, count)` for ranges of at most `most`, which cover 0 to `size`.
  template <class F>
  static void in_parts(Index size, Index most, const F& f) {
    const Index parts = size == 0 ? 0 : divide_up(size, most);
    if (parts == 1) {  // in a region of one thread, Eigen would start a team anew for each product
      return f(0, size);
    }
#if defined(_OPENMP)
#pragma omp parallel for
#endif
    for (Index part = 0; part < parts; ++part) {
      f(part * most, std::min(most, size - part * most));
    }
  }

  static constexpr Index kBlock = 96;

  std::shared_ptr<detail::MemoryPool> memory_ = std::make_shared<detail::MemoryPool>();
};

}  // namespace cohort
