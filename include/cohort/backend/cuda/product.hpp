// A matrix product in the terms of BLAS, whose matrices are stored column by column.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "cohort/core/error.hpp"
#include "cohort/core/number.hpp"
#include "cohort/core/view.hpp"

namespace cohort::detail::gpu {

struct Factor {
  const void* data;
  std::int32_t leading;
  std::int32_t transposed;
};

/// c [m, n] = op(a) [m, k] · op(b) [k, n] + beta · c, summed in float.
struct Product {
  enum class Type : std::int32_t { bfloat, single };

  Factor a;
  Factor b;
  float* c;
  std::int32_t c_leading;
  std::int32_t m;
  std::int32_t n;
  std::int32_t k;
  float beta;
  Type type;  // of a and b
};

inline std::int32_t blas_size(Index size) {
  require(size <= std::numeric_limits<std::int32_t>::max(), "cuda: a matrix has a side of ", size,
          ", which is too long for cuBLAS");
  return static_cast<std::int32_t>(size);
}

template <class E>
bool is_row_major(MatrixView<E> matrix) {
  return matrix.column_stride == 1 && matrix.row_stride >= matrix.columns;
}

template <class E>
bool suits_blas(MatrixView<E> matrix) {
  return !matrix.empty() && (is_row_major(matrix) || is_row_major(matrix.transposed()));
}

/// The transpose of a matrix, which is what BLAS sees in a row-major one.
template <class E>
Factor transpose_of(MatrixView<const E> matrix) {
  return is_row_major(matrix) ? Factor{matrix.data, blas_size(matrix.row_stride), 0}
                              : Factor{matrix.data, blas_size(matrix.column_stride), 1};
}

/// out = a · b, as outᵀ = bᵀ · aᵀ. The rows of `out` are contiguous.
template <class E>
Product product_of(MatrixView<const E> a, MatrixView<const E> b, MatrixView<float> out,
                   bool accumulate) {
  return {transpose_of(b),
          transpose_of(a),
          out.data,
          blas_size(std::max(out.row_stride, out.columns)),
          blas_size(out.columns),
          blas_size(out.rows),
          blas_size(a.columns),
          accumulate ? 1.0F : 0.0F,
          std::is_same_v<E, bf16> ? Product::Type::bfloat : Product::Type::single};
}

}  // namespace cohort::detail::gpu
