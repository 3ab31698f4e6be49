// Long sums with few results are cut at fixed places, so that many blocks can share them. Whoever
// reads the parts adds them in order, and nothing is atomic.
#pragma once

#include "cohort/backend/cuda/patch.hpp"
#include "cohort/core/error.hpp"
#include "cohort/core/view.hpp"

namespace cohort::detail::gpu {

/// The matrix scale · Σ parts, whose parts are stored one after the other.
struct PartialSums {
  const float* data;
  Index parts;
  int rows;
  int columns;
  int row_stride;
  float scale;

  COHORT_DEVICE const float* row_of(int part, Index row) const {
    return data + (Index{part} * rows + row) * row_stride;
  }

  COHORT_DEVICE float operator()(Index row, Index column) const {
    float sum = 0;
    for (int part = 0; part < parts; ++part) {
      sum += row_of(part, row)[column];
    }
    return rounded_product(sum, scale);
  }

  /// The same for the columns from `first` on, with zeros beyond the last.
  COHORT_DEVICE Patch eight(int row, int first) const {
    Patch sums{};
    COHORT_UNROLL_4
    for (int part = 0; part < parts; ++part) {
      const float* values = row_of(part, row);
      COHORT_UNROLL
      for (int i = 0; i < 8; ++i) {
        sums.at[i] += first + i < columns ? values[first + i] : 0;
      }
    }
    COHORT_UNROLL
    for (int i = 0; i < 8; ++i) {
      sums.at[i] = rounded_product(sums.at[i], scale);
    }
    return sums;
  }
};

struct JoinCell {
  PartialSums sums;
  MatrixView<float> out;
  bool accumulate;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    out.row(row)[column] = (accumulate ? out.row(row)[column] : 0) + sums(row, column);
  }
};

/// Kernels count rows and columns in 32 bits.
inline int side(Index size) {
  require(size <= 1 << 30, "cuda: a matrix has a side of ", size, ", and the limit is ", 1 << 30);
  return static_cast<int>(size);
}

}  // namespace cohort::detail::gpu
